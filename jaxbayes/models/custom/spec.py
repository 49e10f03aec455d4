"""A user's model function, and how it is given its data."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

from jaxbayes.data.remembering import Reading, fitted_columns, refuse_new_codes
from jaxbayes.errors import InputError, require_between
from jaxbayes.models.base import Specification
from jaxbayes.models.custom import data
from jaxbayes.models.custom.data import Arguments, ModelFunction


@dataclass(frozen=True)
class NumPyroSpec(Specification):
    """The arguments that `NumPyroModel` describes."""

    samplers: ClassVar = "nuts", "discrete-hmc-gibbs", "tuned", "chees"
    reads_tables: ClassVar = False

    function: ModelFunction
    _: KW_ONLY
    dense_mass: bool = False
    target_accept: float = 0.8
    # As for a `TableSpecification`, if it was fitted to a table.
    reading: Reading = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"NumPyroModel takes a model function, not {self.function!r}.")
        require_between("target_accept", self.target_accept, 0, 1)

    @property
    def numpyro_model(self) -> ModelFunction:
        """The user's function."""
        return self.function

    def read(self, given: object) -> Arguments:
        if isinstance(self.function, _Absent):
            self.function()
        return data.read_arguments(self.function, given, self.reading)

    def read_new(self, given: object, unused: Collection[str] = ()) -> Arguments:
        """Read inputs to predict for, and check any table's columns but the `unused`."""
        if isinstance(arguments := self.read(given), data.FromTable):
            kinds = data.column_kinds(fitted_columns(self.reading, arguments.columns))
            refuse_new_codes(arguments.table, kinds, self.reading, unused)
        return arguments

    def arguments(self) -> dict[str, object]:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        own = {"function": name, "dense_mass": self.dense_mass, "target_accept": self.target_accept}
        return {**own, "reading": self.reading} if self.reading else own

    def identity(self) -> object:
        code = getattr(self.function, "__code__", None)
        numbers = code and [each for each in code.co_consts if isinstance(each, int | float)]
        return super().identity(), code and (code.co_code.hex(), code.co_names, numbers)

    @classmethod
    def restore(cls, arguments: dict[str, Any], supplied: object) -> Self:
        function = supplied.function if isinstance(supplied, cls) else supplied
        arguments["function"] = function or _Absent(arguments["function"])
        return cls(**arguments)

    def used_columns(self) -> list[str]:
        raise InputError(
            "A NumPyroModel's data are its function's arguments, and cannot be saved with it."
        )

    def fingerprint(self, arguments: Arguments) -> str:
        return data.fingerprint(arguments)


class _Absent:
    """Stands for the function of a loaded fit that was not given it again."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self) -> None:
        raise InputError(
            f"A saved fit holds no code. Open it with jb.load(path, model={self.__name__})."
        )

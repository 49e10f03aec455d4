"""From a user's data to the arguments of their model function."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro import handlers

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind, Kinds
from jaxbayes.data.names import IDENTIFIER
from jaxbayes.data.reading import as_frame
from jaxbayes.data.remembering import Reading, open_as_fitted
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.custom import masks

type Arguments = tuple[tuple[Any, ...], dict[str, Any]]
type Shape = tuple[int, ...]


class _Pair(NamedTuple):
    positional: tuple[Any, ...]
    named: dict[str, Any]


class FromTable(_Pair):
    """Arguments that are the `columns` of a `table`, whose values can be checked as any model's."""

    table: pd.DataFrame
    columns: list[str]


def column_kinds(names: Iterable[str]) -> Kinds:
    """Take a function's columns for numbers, unless they are named as ids."""
    return {name: Kind.ID if IDENTIFIER.search(name) else Kind.NUMBER for name in names}


class Outline(TypedDict):
    """What a fit remembers of an input array, none of which is a row's value.

    Attributes:
        digest: A hash of its values.
        distinct, labels: For whole numbers or text, the count of distinct values and their hash.
    """

    shape: Shape
    digest: str
    distinct: int | None
    labels: str | None


@dataclass(frozen=True)
class Call:
    """A model function with all but its arrays fixed. Equal calls share compiled code.

    Attributes:
        fixed: The arguments' leaves in order, with None in place of each array.
        masked: The sites whose hidden values are flagged, by further arrays after the arguments'.
    """

    function: Callable[..., Any]
    structure: Any
    fixed: tuple[Any, ...]
    masked: tuple[str, ...] = ()

    def __call__(self, arrays: list[Any]) -> Any:
        # A loop's counter can index JAX's arrays, and not NumPy's.
        given = map(jnp.asarray, arrays)
        leaves = (next(given) if leaf is None else leaf.value for leaf in self.fixed)
        positional, named = self.structure.unflatten(leaves)
        masking = masks.Masking(dict(zip(self.masked, given, strict=True)))
        # Sites marked for enumeration are sampled like any other discrete site.
        with handlers.infer_config(config_fn=lambda site: {"enumerate": None}), masking:
            return self.function(*positional, **named)

    def inputs(self, arrays: list[Any]) -> list[NDArray[Any]]:
        """List the arrays that the function gets, those that are compiled in too."""
        fixed = (leaf.value for leaf in self.fixed if leaf is not None)
        return [each for each in (*arrays, *fixed) if isinstance(each, np.ndarray)]

    def swapped(
        self, arrays: list[Any], old: NDArray[Any], new: NDArray[Any]
    ) -> tuple["Call", list[Any]]:
        """Put another array in the place of one of the `inputs`."""
        fixed = tuple(_Fixed(new) if leaf and leaf.value is old else leaf for leaf in self.fixed)
        return replace(self, fixed=fixed), [new if each is old else each for each in arrays]


@dataclass(frozen=True, eq=False)
class _Fixed:
    """A fixed argument. Plain values compare by value, and all else by identity."""

    value: Any

    def _key(self) -> Any:
        plain = isinstance(self.value, bool | int | float | str)
        return (type(self.value), self.value) if plain else id(self.value)

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._key() == other._key()


def read_arguments(function: Callable[..., Any], data: Any, reading: Reading) -> Arguments:
    """Take a tuple by position, a mapping as keywords, and a table's columns by name."""
    signature = inspect.signature(function)
    named: dict[str, Any]
    table = None
    if data is None or isinstance(data, tuple | list):
        positional, named = tuple(data or ()), {}
    elif isinstance(data, np.ndarray | jax.Array):
        positional, named = (data,), {}
    else:
        is_table = not isinstance(data, Mapping)
        if is_table:
            table = as_frame(open_as_fitted(data, None, reading))
        given = dict(data if table is None else table.items())
        parameters = signature.parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if given and len(parameters) == 1 and not takes_any and given.keys().isdisjoint(parameters):
            positional, named = (given,), {}
        else:
            positional = ()
            named = {
                name: value
                for name, value in given.items()
                if takes_any or name in parameters or not is_table
            }
            for name, each in parameters.items():
                if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD:
                    require_known(name, given, "column" if is_table else "entry of the data")
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        raise InputError(f"The data do not fit the model function's arguments: {error}.") from error
    arguments: Arguments = jax.tree.map(_as_array, (positional, named))
    if table is None:
        return arguments
    found = FromTable(*arguments)
    found.table, found.columns = table, list(positional[0] if positional else named)
    return found


def split_arrays(
    function: Callable[..., Any], arguments: Arguments, traced: bool = True
) -> tuple[Call, list[Any]]:
    """Separate the arrays, which become data, from sizes and options, which shape the program."""
    leaves, structure = jax.tree.flatten(arguments)
    is_data = [
        traced and isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf" for leaf in leaves
    ]
    fixed = tuple(
        None if flag else _Fixed(leaf) for leaf, flag in zip(leaves, is_data, strict=True)
    )
    return Call(function, structure, fixed), [
        leaf for leaf, flag in zip(leaves, is_data, strict=True) if flag
    ]


def fingerprint(arguments: Arguments) -> str:
    """Hash the numbers among the arguments."""
    arrays = [np.asanyarray(leaf) for leaf in jax.tree.leaves(arguments)]
    return tables.fingerprint(
        [
            np.ma.filled(each.astype(float), np.nan).ravel()
            for each in arrays
            if each.dtype.kind in "biuf"
        ],
        None,
    )


def outline_inputs(function: Callable[..., Any], arguments: Arguments) -> dict[str, Outline]:
    """Outline the arrays among the arguments, by their names."""

    def outline(array: NDArray[Any]) -> Outline:
        if array.dtype.kind == "f":
            return Outline(
                shape=array.shape, digest=fingerprint(((array,), {})), distinct=None, labels=None
            )
        codes, distinct = pd.factorize(np.ma.compressed(array), sort=True)
        labels = tables.fingerprint([], list(map(str, distinct)))
        digest = tables.fingerprint([codes], labels)
        return Outline(shape=array.shape, digest=digest, distinct=len(distinct), labels=labels)

    named = inspect.signature(function).bind(*arguments[0], **arguments[1]).arguments
    return {
        jax.tree_util.keystr(path): outline(leaf)
        for path, leaf in jax.tree.leaves_with_path(dict(named))
        if isinstance(leaf, np.ndarray) and leaf.ndim
    }


def with_input(
    function: Callable[..., Any], arguments: Arguments, name: str, change: Callable[[Any], Any]
) -> Arguments:
    """Change one of the arrays that `outline_inputs` names."""
    bound = inspect.signature(function).bind(*arguments[0], **arguments[1])
    bound.arguments = jax.tree.map_with_path(
        lambda path, leaf: change(leaf) if jax.tree_util.keystr(path) == name else leaf,
        dict(bound.arguments),
    )
    return bound.args, bound.kwargs


def _as_array(leaf: Any) -> Any:
    if isinstance(leaf, pd.Series) and leaf.dtype.kind in "biuf":
        return leaf.to_numpy(float, na_value=np.nan) if leaf.hasnans else np.array(leaf)
    if isinstance(leaf, str | os.PathLike | np.generic) or not hasattr(leaf, "__array__"):
        return leaf
    return leaf.copy() if isinstance(leaf, np.ma.MaskedArray) else np.array(leaf)

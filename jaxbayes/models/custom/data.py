"""From a user's data to the arguments of their model function."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.tree_util import PyTreeDef
from numpyro import handlers

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind, Kinds
from jaxbayes.data.names import IDENTIFIER
from jaxbayes.data.reading import as_frame
from jaxbayes.data.remembering import Reading, open_as_fitted
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.custom import masks

type ModelFunction = Callable[..., object]
type Arguments = tuple[tuple[object, ...], dict[str, object]]
# The arguments that are inputs of the compiled code, of any dtype. It sees JAX's arrays for them.
type Arrays = list[np.ndarray]
type Shape = tuple[int, ...]


class _Pair(NamedTuple):
    positional: tuple[object, ...]
    named: dict[str, object]


class FromTable(_Pair):
    """Arguments that are the `columns` of a `table`, whose values can be checked as any model's."""

    table: pd.DataFrame
    columns: list[str]


def column_kinds(names: Iterable[str]) -> Kinds:
    """Take a function's columns for numbers, unless they are named as ids."""
    return {name: Kind.ID if IDENTIFIER.search(name) else Kind.NUMBER for name in names}


@dataclass(frozen=True)
class Outline:
    """What a fit remembers of an input array, none of which is a row's value.

    Attributes:
        digest: A hash of its values.
        distinct, labels: For whole numbers or text, the count of distinct values and their hash.
    """

    shape: Shape
    digest: str
    distinct: int | None
    labels: str | None


@dataclass(frozen=True, eq=False)
class _Fixed:
    """A fixed argument. Plain values compare by value, and all else by identity."""

    value: object

    def _key(self) -> object:
        plain = isinstance(self.value, bool | int | float | str)
        return (type(self.value), self.value) if plain else id(self.value)

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._key() == other._key()


@dataclass(frozen=True)
class Call:
    """A model function with all but its arrays fixed. Equal calls share compiled code.

    Attributes:
        fixed: The arguments' leaves in order, with None in place of each array.
        masked: The sites whose hidden values are flagged, by further arrays after the arguments'.
    """

    function: ModelFunction
    structure: PyTreeDef
    fixed: tuple[_Fixed | None, ...]
    masked: tuple[str, ...] = ()

    def __call__(self, arrays: Arrays) -> object:
        # A loop's counter can index JAX's arrays, and not NumPy's.
        given = map(jnp.asarray, arrays)
        leaves = (next(given) if leaf is None else leaf.value for leaf in self.fixed)
        positional, named = self.structure.unflatten(leaves)
        masking = masks.Masking(dict(zip(self.masked, given, strict=True)))
        # Sites marked for enumeration are sampled like any other discrete site.
        with handlers.infer_config(config_fn=lambda site: {"enumerate": None}), masking:
            return self.function(*positional, **named)

    def inputs(self, arrays: Arrays) -> Arrays:
        """List the arrays that the function gets, those that are compiled in too."""
        fixed = (leaf.value for leaf in self.fixed if leaf is not None)
        return [each for each in (*arrays, *fixed) if isinstance(each, np.ndarray)]

    def swapped(self, arrays: Arrays, old: np.ndarray, new: np.ndarray) -> tuple["Call", Arrays]:
        """Put another array in the place of one of the `inputs`."""
        fixed = tuple(_Fixed(new) if leaf and leaf.value is old else leaf for leaf in self.fixed)
        return replace(self, fixed=fixed), [new if each is old else each for each in arrays]


def read_arguments(function: ModelFunction, data: object, reading: Reading) -> Arguments:
    """Take a tuple by position, a mapping as keywords, and a table's columns by name."""
    signature, table = inspect.signature(function), None
    if data is None or isinstance(data, tuple | list):
        given: Arguments = tuple(data or ()), {}
    elif isinstance(data, np.ndarray | jax.Array):
        given = (data,), {}
    elif isinstance(data, Mapping):
        given = _by_name(signature.parameters, dict(data), is_table=False)
    else:
        table = as_frame(open_as_fitted(data, None, reading))
        given = _by_name(signature.parameters, dict(table.items()), is_table=True)
    try:
        signature.bind(*given[0], **given[1])
    except TypeError as error:
        raise InputError(f"The data do not fit the model function's arguments: {error}.") from error
    positional, named = jax.tree.map(_as_array, given)
    if table is None:
        return positional, named
    found = FromTable(positional, named)
    found.table, found.columns = table, list(table if positional else given[1])
    return found


def _by_name(
    parameters: Mapping[str, inspect.Parameter], given: dict[str, object], is_table: bool
) -> Arguments:
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if given and len(parameters) == 1 and not takes_any and given.keys().isdisjoint(parameters):
        return (given,), {}
    for name, each in parameters.items():
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD:
            require_known(name, given, "column" if is_table else "entry of the data")
    if is_table and not takes_any:
        return (), {name: column for name, column in given.items() if name in parameters}
    return (), given


def split_arrays(
    function: ModelFunction, arguments: Arguments, traced: bool = True
) -> tuple[Call, Arrays]:
    """Separate the arrays, which become data, from sizes and options, which shape the program."""
    leaves, structure = jax.tree.flatten(arguments)
    fixed = tuple(None if traced and _is_numeric(leaf) else _Fixed(leaf) for leaf in leaves)
    arrays = [leaf for leaf, own in zip(leaves, fixed, strict=True) if own is None]
    return Call(function, structure, fixed), arrays


def fingerprint(arguments: Arguments) -> str:
    """Hash the numbers among the arguments."""
    arrays = filter(_is_numeric, map(np.asanyarray, jax.tree.leaves(arguments)))
    return tables.fingerprint((np.ma.filled(each.astype(float), np.nan) for each in arrays), None)


def outline_inputs(function: ModelFunction, arguments: Arguments) -> dict[str, Outline]:
    """Outline the arrays among the arguments, by their names."""

    def outline(array: np.ndarray) -> Outline:
        if array.dtype.kind == "f":
            return Outline(array.shape, fingerprint(((array,), {})), None, None)
        codes, distinct = pd.factorize(np.ma.compressed(array), sort=True)
        labels = tables.fingerprint([], list(map(str, distinct)))
        return Outline(array.shape, tables.fingerprint([codes], labels), len(distinct), labels)

    named = inspect.signature(function).bind(*arguments[0], **arguments[1]).arguments
    return {
        jax.tree_util.keystr(path): outline(leaf)
        for path, leaf in jax.tree.leaves_with_path(dict(named))
        if isinstance(leaf, np.ndarray) and leaf.ndim
    }


def with_input(
    function: ModelFunction, arguments: Arguments, name: str, change: Callable[[np.ndarray], object]
) -> Arguments:
    """Change one of the arrays that `outline_inputs` names."""
    bound = inspect.signature(function).bind(*arguments[0], **arguments[1])
    bound.arguments = jax.tree.map_with_path(
        lambda path, leaf: change(leaf) if jax.tree_util.keystr(path) == name else leaf,
        dict(bound.arguments),
    )
    return bound.args, bound.kwargs


def _is_numeric(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"


def _as_array(leaf: object) -> object:
    if isinstance(leaf, pd.Series) and leaf.dtype.kind in "biuf":
        return leaf.to_numpy(float, na_value=np.nan) if leaf.hasnans else np.array(leaf)
    if isinstance(leaf, str | os.PathLike | np.generic) or not hasattr(leaf, "__array__"):
        return leaf
    return leaf.copy() if isinstance(leaf, np.ma.MaskedArray) else np.array(leaf)

"""Working out expressions on a table's columns. A tree is interpreted, so no code runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from jaxbayes.data.formulas import functions, values
from jaxbayes.data.formulas.factors import State
from jaxbayes.data.formulas.grammar import (
    Call,
    Chain,
    Column,
    Literal,
    Node,
    Prefix,
    columns_in,
    parts,
    spell,
)
from jaxbayes.data.formulas.values import Basis, Value
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError

PI = Literal(np.pi, "pi")


class _Explained(InputError):
    """A refusal that already says where in the formula it arose."""


@dataclass(frozen=True)
class Evaluation:
    """Columns, and by call what its function has learned. A function with nothing yet learns."""

    columns: Mapping[str, Value]
    states: dict[str, State]

    def __call__(self, node: Node) -> Value:
        with _explaining(node):
            match node:
                case Column(name):
                    return self.columns[name]
                case Literal(value):
                    return value
                case Prefix("!", operand):
                    return values.condition(self(operand)) ^ True
                case Prefix(sign, operand):
                    return values.apply(sign, 0.0, self(operand))
                case Chain(operands, signs):
                    result = self(operands[0])
                    for sign, operand in zip(signs, operands[1:], strict=True):
                        result = values.apply(sign, result, self(operand))
                    return result
            return self._call(node)

    def _call(self, call: Call) -> Value:
        function, arguments = functions.bind(call)
        given = [(name, functions.checked_option(name, self(node))) for name, node in arguments]
        named = dict(given)
        if "state" in functions.parameters_of(function):
            named["state"] = self.states.setdefault(spell(call), {})
        result = function(*(value for _, value in given)) if "" in named else function(**named)
        if not isinstance(result, Basis):
            return result

        def build() -> Values:
            with _explaining(call):
                return result.build()

        return result._replace(build=build)


def checked(node: Node, in_angle: bool = False) -> Node:
    """Refuse what no table could mend, and tell the words that are no columns from those that are.

    So a column may be named Sum, and also pi, except within a sine or cosine.
    """
    match node:
        case Column("pi") if in_angle:
            return PI
        case Prefix(_, operand):
            node = replace(node, operand=checked(operand, in_angle))
        case Chain(operands, signs):
            node = replace(node, operands=tuple(checked(each, in_angle) for each in operands))
            if ":" in signs and columns_in(node):
                raise InputError(f"Within a function, {spell(node)} is no interaction. Write *.")
        case Call():
            node = _checked_call(node, in_angle)
    if parts(node) and not columns_in(node):
        value = Evaluation({}, {})(node)
        if isinstance(node, Chain) and isinstance(value, float) and not np.isfinite(value):
            raise InputError(f"{spell(node)} is not a finite number.")
    return node


def _checked_call(call: Call, in_angle: bool) -> Call:
    in_angle = in_angle or functions.function_name(call) in ("sin", "cos")
    found: dict[int, Node] = {}
    for name, node in functions.bind(call)[1]:
        is_word = name == "contrasts" and isinstance(node, Column)
        found[id(node)] = own = (
            Literal(spell(node), spell(node)) if is_word else checked(node, in_angle)
        )
        with _explaining(call):
            if not columns_in(own):
                functions.checked_option(name, Evaluation({}, {})(own))
    keywords = tuple((key, found[id(node)]) for key, node in call.keywords)
    return Call(call.function, tuple(found[id(node)] for node in call.arguments), keywords)


@contextmanager
def _explaining(node: Node) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except _Explained:
        raise
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise _Explained(f"The formula's {spell(node)} does not work. {error}") from error

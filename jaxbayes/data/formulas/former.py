"""Respelling the formulas of saved formats 1 and 2, which were Python, so that they mean the same.

There, a sum of conditions was their OR, and a third argument of `maximum` was ignored.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from jaxbayes.data import tables
from jaxbayes.data.formulas.factors import State
from jaxbayes.data.formulas.grammar import CONSTANTS_OF_OPTIONS
from jaxbayes.data.formulas.syntax import Predictors
from jaxbayes.errors import InputError

SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.BitAnd: "&"},
    **{ast.BitOr: "|", ast.USub: "-", ast.UAdd: "+", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
ARGUMENTS_USED = {"maximum": 2, "minimum": 2, "log": 1, "log2": 1, "log10": 1, "log1p": 1}
ARGUMENTS_USED |= {"exp": 1, "sqrt": 1, "abs": 1}
QUOTED, ALIAS = re.compile(r"`([^`]+)`"), re.compile(r"_column(\d+)_")


def respelled(design: dict[str, Any]) -> tuple[dict[str, Any], Callable[[str], str]]:
    """Give a design's fields as they are written today, and a function that updates a name."""
    text, state = design["text"], design["state"]
    quoted = list(dict.fromkeys(QUOTED.findall(text)))
    former = _Former(quoted, design["levels"], state["transforms"])
    terms = former.terms(text)
    today = " + ".join(["0", *(":".join(term.values()) or "1" for term in terms)])
    today = today.removeprefix("0 + 1 + ")
    with suppress(InputError):
        today = text if Predictors.parse(text) == Predictors.parse(today) else today

    categories = {key: tables.labels(own) for key, own in state["categories"].items()}
    names: dict[str, str] = {}
    for key, spelling in (each for term in terms for each in term.items()):
        old, new = former.readable(key), _name(spelling)
        names[old] = new
        # Whole numbers lost their .0 even as text, and the columns of a bare array counted from 0.
        for level in categories.get(key, []):
            for mark in ("", "T.", "S."):
                names[f"{old}[{mark}{level.removesuffix('.0')}]"] = f"{new}[{mark}{level}]"
        if f"{old}[0]" in " ".join(design["names"]) and "poly(" in old and key not in categories:
            names |= {f"{old}[{at}]": f"{new}[{at + 1}]" for at in range(100)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^:])(?:{longest_first})(?![^:\[])")

    def renamed(name: str) -> str:
        return pattern.sub(lambda found: names.get(found[0], ""), name)

    def rekeyed[Own](fields: dict[str, Own]) -> dict[str, Own]:
        return {_name(former.factor(key)[0]): own for key, own in fields.items()}

    left_out = design.get("left_out", {})
    return design | {
        "text": today,
        "names": list(map(renamed, design["names"])),
        "terms": list(map(renamed, design["terms"])),
        "state": {"transforms": rekeyed(state["transforms"]), "categories": rekeyed(categories)},
        "left_out": {
            renamed(name): {renamed(of): weight for of, weight in weights.items()}
            for name, weights in left_out.items()
        },
    }, renamed


def _name(spelling: str) -> str:
    return Predictors.parse(spelling).factors[0].name


def _unbracketed(spelling: str) -> str:
    """Every operation below is spelled in brackets, which a whole argument does not need."""
    return spelling[1:-1] if spelling.startswith("(") else spelling


@dataclass(frozen=True)
class _Former:
    """A former formula's names in backticks, which were numbered, and what it learned."""

    quoted: list[str]
    levels: dict[str, list[str]]
    transforms: dict[str, State]

    def readable(self, code: str) -> str:
        return ALIAS.sub(lambda found: self.quoted[int(found[1])], code)

    def column(self, code: str) -> str:
        name = self.readable(code)
        return name if name.isidentifier() and name not in CONSTANTS_OF_OPTIONS else f"`{name}`"

    def terms(self, text: str) -> list[dict[str, str]]:
        """Give each term's factors, from their code to today's spelling."""
        aliased = QUOTED.sub(lambda found: f" _column{self.quoted.index(found[1])}_ ", text)
        try:
            parsed = cast(SimpleFormula, Formula(aliased))
            terms = [[each.expr for each in term.factors if each.expr != "1"] for term in parsed]
        except (FormulaicError, SyntaxError, AttributeError) as error:
            raise InputError(f"Cannot read the saved formula {text!r}.") from error
        present = set(map(frozenset, terms))
        # A condition was a number. It is now a factor, which differs where its margin is absent.
        bare = {code for term in terms for code in term if frozenset(term) - {code} not in present}

        def spelled(code: str) -> str:
            spelling, logical = self.factor(code)
            return f"as.numeric({spelling})" if logical and code in bare else spelling

        return [{code: spelled(code) for code in term} for term in terms]

    def factor(self, code: str) -> tuple[str, bool]:
        """Spell a factor, and say whether it was a condition."""
        if re.fullmatch(r"[\w.]+", code):
            return self.column(code), False
        tree = ast.parse(code, mode="eval").body
        spelling, logical = self.expression(tree)
        is_call = isinstance(tree, ast.Call) and not spelling.startswith("(")
        return spelling if is_call else f"{{{_unbracketed(spelling)}}}", logical

    def expression(self, node: ast.expr) -> tuple[str, bool]:
        match node:
            case ast.Name(name):
                return self.column(name), False
            case ast.UnaryOp(operator, operand):
                spelling, logical = self.expression(operand)
                sign = "!" if logical and isinstance(operator, ast.USub) else SIGNS[type(operator)]
                return f"({sign}{spelling})", logical
            case ast.Compare(ast.Name(name) as left, [operator], [ast.Constant(value)]) if (
                value not in self.levels.get(self.readable(name), [value])
            ):
                own = self.expression(left)[0]
                return f"({own} {'!=' if isinstance(operator, ast.Eq) else '=='} {own})", True
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                (first, one), (second, other) = map(self.expression, (left, right))
                sign = SIGNS[type(operator)]
                sign = "|" if sign == "+" and one and other else sign
                logical = isinstance(node, ast.Compare) or (one and other and sign in "*&|")
                return f"({first} {sign} {second})", logical
            case ast.Tuple(entries):
                return ast.unparse(ast.List(entries)), False
            case ast.Call():
                return self.call(node)
        return ast.unparse(node), isinstance(node, ast.Constant) and isinstance(node.value, bool)

    def call(self, node: ast.Call) -> tuple[str, bool]:
        function = ast.unparse(node.func)
        if function == "contr.treatment" and "'" not in ast.unparse(node):
            function = "Treatment"
        name, arguments = function.removeprefix("np."), list(map(self.expression, node.args))
        count = ARGUMENTS_USED.get(name, len(arguments))
        used = [_unbracketed(spelling) for spelling, _ in arguments[:count]]
        if name == "C" and arguments and arguments[0][1] and " * " in used[0]:
            used[0] = f"as.logical({used[0]})"
        used += [f"{each.arg}={self.expression(each.value)[0]}" for each in node.keywords]
        # A knot could sit on the upper bound, where only formulaic's own B-splines are as fitted.
        learned = self.transforms.get(ast.unparse(node), {}) if name == "bs" else {}
        knots = learned.get("knots", [0])
        if knots.count(knots[-1]) > 4 and "extrapolation" not in ast.unparse(node):
            used.append("extrapolation='raise'")
        spelling = f"{function}({', '.join(used)})"
        # An ignored column still decided which rows were complete.
        for ignored, _ in arguments[count:]:
            spelling = f"({spelling} + 0 * {ignored})"
        keeps_kind = name in ("I", "abs", "maximum", "minimum")
        return spelling, keeps_kind and all(logical for _, logical in arguments)

"""The algebra of terms: what +, -, :, *, / and ^ mean outside a function."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

from jaxbayes.data.formulas import grammar
from jaxbayes.data.formulas.grammar import Call, Chain, Column, Literal, Node, Prefix, spell
from jaxbayes.errors import InputError

MOST_TERMS, MOST_PRODUCTS = 2000, 100_000
INTERCEPT, DOT = "Intercept", Column(".")


@dataclass(frozen=True)
class Factor:
    """An expression that terms multiply. As in R, it may be continuous."""

    node: Node

    @cached_property
    def name(self) -> str:
        """Its name in results, which is never the intercept's."""
        match self.node:
            case Column(name) if name in (INTERCEPT, "1"):
                return f"`{name}`"
            case Call("{", (inside,)):
                return spell(inside)
        return spell(self.node)

    @cached_property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        return grammar.columns_in(self.node)

    def __hash__(self) -> int:
        return hash(self.name)


type Term = tuple[Factor, ...]
# Ordered sets, in which a:b and b:a are one term.
type Terms = dict[frozenset[Factor], Term]


def term_name(term: Term) -> str:
    """Name a term. The intercept is 1."""
    return ":".join(factor.name for factor in term) or "1"


def expand(tree: Node) -> list[Term]:
    """List a right-hand side's terms: the intercept, the main effects, and then interactions."""
    return sorted(_sum(tree, _distinct([()])).values(), key=len)


def _sum(node: Node, terms: Terms, whole: Node | None = None) -> Terms:
    """Add to terms and remove from them. A sum within brackets is a part of some `whole`."""
    summands: Iterable[tuple[str, Node]] = [("+", node)]
    if isinstance(node, Chain) and node.binding == grammar.SUM:
        summands = zip(("+", *node.operators), node.operands, strict=True)
    previous = None
    for sign, part in summands:
        adding = sign == "+"
        while isinstance(part, Prefix) and part.operator != "!":
            adding, part = adding == (part.operator == "+"), part.operand
        meant = whole or (Chain((previous, part), (sign,)) if previous else part)
        if isinstance(part, Literal):
            if whole and (part.value, adding) == (0, True):
                raise InputError("To drop the intercept, write the 0 outside the brackets.")
            if whole or part.value not in (0, 1):
                raise _not_a_term(meant, f"{spell(part)} is no term")
            adding, own = adding == part.value, _distinct([()])
        else:
            own = _terms(part, part)
        if adding:
            terms = _checked(terms | {key: own[key] for key in own if key not in terms})
        elif all(own) and terms.keys().isdisjoint(own) and not _has_dot(terms):
            raise InputError(
                f"- {spell(part, grammar.PRODUCT)} removes nothing, as that is not among the terms "
                f"before it. Leave it out or, for a difference, write I(a - b)."
            )
        else:
            terms = {key: term for key, term in terms.items() if key not in own}
        previous = part
    return terms


def _terms(node: Node, whole: Node) -> Terms:
    """Expand a part of the summand `whole`, which is what a user may have meant as arithmetic."""
    match node:
        case Literal() | Prefix("+" | "-"):
            raise _not_a_term(whole, f"{spell(node)} is no term")
        case Call("c" | "[" | "("):
            raise _not_a_term(whole, "a list is no term")
        case Chain(binding=grammar.SUM):
            return _sum(node, {}, whole)
        case Chain((base, power), (operator,), binding=grammar.POWER):
            return _power(_terms(base, whole), operator, power, whole)
        case Chain((first, *rest), operators) if {*operators} <= {"*", ":", "/", "%in%"}:
            terms = _terms(first, whole)
            for operator, operand in zip(operators, rest, strict=True):
                terms = _crossed(terms, operator, _terms(operand, whole), whole)
            return terms
        case Chain(operands, binding=grammar.OR) if not all(map(_is_condition, operands)):
            raise InputError(
                f"Random effects such as ({spell(node)}) are not supported. For an effect of each "
                f"group, write factor({spell(operands[-1])}). For either of two, write I(a | b)."
            )
        case Chain() | Prefix() if not _is_condition(node):
            raise _not_a_term(node, "that operator does not join terms")
    return _distinct([(Factor(node),)])


def _is_condition(node: Node) -> bool:
    """Say whether this is as plain as age > 65. R would read sex + age > 65 as one comparison."""
    match node:
        case Chain(operands, binding=grammar.COMPARISON):
            return not any(isinstance(each, Chain) for each in operands)
        case Chain(operands, binding=grammar.AND | grammar.OR):
            return all(map(_is_condition, operands))
        case Prefix("!", operand):
            return not isinstance(operand, Chain) or _is_condition(operand)
    return False


def _power(terms: Terms, operator: str, power: Node, whole: Node) -> Terms:
    if len(terms) < 2 and not _has_dot(terms):
        raise _not_a_term(whole, f"{operator} crosses terms, and takes no power")
    if not (isinstance(power, Literal) and power.spelling.isdigit() and power.value):
        raise _not_a_term(whole, f"{operator} crosses terms, and needs a whole number")
    crossed, times = terms, 1.0
    while times < float(power.spelling) and len(more := _product(crossed, terms)) > len(crossed):
        crossed, times = more, times + 1
    return crossed


def _crossed(left: Terms, operator: str, right: Terms, whole: Node) -> Terms:
    if len(left) == 1 and left == right and not _has_dot(left):
        raise _not_a_term(whole, f"{operator} crosses terms, and one with itself adds nothing")
    match operator:
        case "*":
            return _distinct([*left.values(), *right.values(), *_product(left, right).values()])
        case "/":
            return _distinct([*left.values(), *_product(_merged(left), right).values()])
        case "%in%":
            return _product(left, _merged(right))
    return _product(left, right)


def _product(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > MOST_PRODUCTS:
        raise _too_many()
    return _distinct(
        tuple(dict.fromkeys(one + other)) for one in left.values() for other in right.values()
    )


def _merged(terms: Terms) -> Terms:
    return reduce(_product, (_distinct([term]) for term in terms.values()), _distinct([()]))


def _distinct(terms: Iterable[Term]) -> Terms:
    found: Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        _checked(found)
    return found


def _checked(terms: Terms) -> Terms:
    if len(terms) > MOST_TERMS:
        raise _too_many()
    return terms


def _has_dot(terms: Terms) -> bool:
    return frozenset([Factor(DOT)]) in terms


def _too_many() -> InputError:
    return InputError(
        f"It gives too many terms: the limit is {MOST_TERMS:,}. Cross fewer, or lower the power."
    )


def _not_a_term(meant: Node, reason: str) -> InputError:
    arithmetic = spell(meant).replace(" ** ", "**").replace(":", " * ")
    return InputError(f"Outside a function, {reason}. For arithmetic, write I({arithmetic}).")

"""Formulas as text: their two sides, and the terms and columns of the right-hand one."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import functions, grammar
from jaxbayes.data.formulas.evaluation import checked
from jaxbayes.data.formulas.grammar import Call, Chain, Column, Literal, Node
from jaxbayes.data.formulas.terms import DOT, Factor, Term, expand
from jaxbayes.errors import InputError

LONGEST_FORMULA = 50_000
# What R's packages write on the left, and how it is said here.
OUTCOME_MENDS = {
    r"^cbind\s*\(|\|\s*trials\s*\(": "For counts of events, write events ~ x and give `trials`.",
    r"\|\s*weights\s*\(": "Give `weights`.",
    r"^mvbind\s*\(": "For two outcomes, write y1 + y2 ~ x in a BivariateLogistic.",
    r"^Surv\s*\(": "For times to an event, give DiscreteSurvival its `time` and `event`.",
    r"^(?:I|log|factor|as\.\w+|relevel|ifelse)\(|==": "Make it a column, or give `event`.",
}


def split_formula(formula: object) -> tuple[list[str], str]:
    """Split "y1 + y2 ~ x" into the outcomes' names and the text of the predictors."""
    if not isinstance(formula, str) or len(formula) > LONGEST_FORMULA:
        raise InputError(
            f'A formula is text such as "y ~ age + sex", of at most {LONGEST_FORMULA:,} characters.'
        )
    sides = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*)", formula, re.DOTALL)
    if not sides:
        raise InputError(f"The formula {formula!r} needs a ~ between outcomes and predictors.")
    for pattern, mend in OUTCOME_MENDS.items():
        if re.search(pattern, re.sub(r"`[^`]*`", "", sides[1]).strip()):
            raise InputError(f"A formula's outcome is a column, not {sides[1].strip()!r}. {mend}")
    outcomes = re.findall(r"\s*(?:`([^`]+)`|([^+`\s][^+`]*))", sides[1])
    return [quoted or plain.strip() for quoted, plain in outcomes], sides[2].strip()


def covariate_text(name: str, formula: object) -> str:
    """Check a formula that has no outcome, with or without its ~, and return its predictors."""
    bare = isinstance(formula, str) and all(
        token[0] != "~" for token in grammar.TOKEN.finditer(formula)
    )
    outcomes, text = split_formula(f"~ {formula}" if bare else formula)
    if outcomes:
        raise InputError(f'{name} has no outcome of its own: write it as "~ {text}".')
    predictors = Predictors.parse(text)
    if () not in predictors.terms:
        raise InputError(f"{name} cannot drop the intercept, which the model needs.")
    if DOT.name in predictors.columns:
        raise InputError(f"In the formula {name}, a dot cannot stand for all columns. Name them.")
    return text


def expand_dot(text: str, columns: Iterable[str]) -> str:
    """Replace a lone dot by all these columns."""
    everything = "({})".format(" + ".join(f"`{name}`" for name in columns) or 1)
    return grammar.TOKEN.sub(lambda token: everything if token[0] == "." else token[0], text)


@dataclass(frozen=True)
class Predictors:
    """The checked right-hand side of a formula."""

    terms: tuple[Term, ...]

    @staticmethod
    @lru_cache(maxsize=32)
    def parse(text: str) -> "Predictors":
        """Parse predictors, refusing whatever is not arithmetic or a listed function."""
        try:
            terms = expand(grammar.parse(text or "1"))
            distinct = {factor for term in terms for factor in term}
            own = {factor: Factor(checked(factor.node)) for factor in sorted(distinct, key=repr)}
        except InputError as error:
            shown = text if len(text) < 200 else f"{text[:200]}…"
            raise InputError(f"Cannot read the formula {shown!r}. {error}") from error
        return Predictors(tuple(tuple(map(own.__getitem__, term)) for term in terms))

    @cached_property
    def factors(self) -> list[Factor]:
        """What its terms multiply, each once."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def columns(self) -> list[str]:
        """The table's columns that it reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @cached_property
    def declared_factors(self) -> set[str]:
        """The columns that it makes factors of, as C(stage) and factor(stage) do."""
        return {name for name, use in self._uses if use == "factor"}

    @cached_property
    def label_columns(self) -> set[str]:
        """The columns that it uses only as factors, or to compare with quoted labels."""
        return set(self.columns) - {name for name, use in self._uses if use is None}

    @cached_property
    def operands(self) -> set[str]:
        """The columns that it computes with, but for those beside a label, as in stage > "II"."""
        computed = (factor for factor in self.factors if not isinstance(factor.node, Column))
        unquoted = (each for each in computed if not any(map(_is_text, grammar.walk(each.node))))
        return {name for factor in unquoted for name in factor.columns} - self.declared_factors

    @cached_property
    def _uses(self) -> set[tuple[str, str | None]]:
        return {use for factor in self.factors for use in _uses(factor.node)}


def columns_of(*texts: str) -> list[str]:
    """Name the table columns that the right-hand sides of some formulas read, each once."""
    return list(dict.fromkeys(name for text in texts for name in Predictors.parse(text).columns))


def formula_kinds(*texts: str) -> dict[str, Kind]:
    """Give the kind of each column that the right-hand sides of some formulas read."""
    kinds: dict[str, Kind] = {}
    for text in texts:
        predictors = Predictors.parse(text)
        for name in predictors.columns:
            other = Kind.OPERAND if name in predictors.operands else Kind.COVARIATE
            if kinds.get(name, Kind.LABEL) is Kind.LABEL:
                kinds[name] = Kind.LABEL if name in predictors.label_columns else other
    # A dot's columns are not known until there is a table.
    kinds.pop(DOT.name, None)
    return kinds


def _uses(node: Node, use: str | None = None) -> Iterator[tuple[str, str | None]]:
    """Give each mention of a column, and whether it is there as a factor or as text."""
    match node:
        case Column(name):
            yield name, use
        case Call() if functions.function_name(node) in functions.MAKE_FACTORS:
            for name, part in functions.bind(node)[1]:
                yield from _uses(part, "factor" if name == "x" else None)
        case Chain((Column(name), other), ("==" | "!=" | "%in%",)) if _is_text(other):
            yield name, "text"
        case _:
            for part in grammar.parts(node):
                yield from _uses(part)


def _is_text(node: Node) -> bool:
    leaves = [each for each in grammar.walk(node) if not grammar.parts(each)]
    return all(isinstance(each, Literal) and isinstance(each.value, str) for each in leaves)

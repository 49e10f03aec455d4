"""R's grammar for expressions: from text to a tree, and back. None of it is ever run as code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from jaxbayes.errors import InputError

type Node = Column | Literal | Prefix | Chain | Call

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SPECIAL, COLON, SIGN, POWER, ATOM = range(1, 12)
BINDING = {
    operator: strength
    for strength, operators in {
        OR: "| ||",
        AND: "& &&",
        COMPARISON: "== != < <= > >=",
        SUM: "+ -",
        PRODUCT: "* /",
        SPECIAL: "%in% %% %/%",
        COLON: ":",
        POWER: "^ **",
    }.items()
    for operator in operators.split()
}
CONSTANTS = {
    **{"TRUE": True, "True": True, "FALSE": False, "False": False},
    **{"Inf": float("inf"), "NULL": None, "None": None},
}
CONSTANTS_OF_OPTIONS = CONSTANTS | {"T": True, "F": False}
CLOSING = {"(": ")", "[": "]", "{": "}"}
DEEPEST = 40
LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
TOKEN = re.compile(
    rf"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?(?!{LETTER}))
    |(?P<name>{LETTER}+(?:::{LETTER}+)?)
    |(?P<quoted>`[^`]+`)
    |(?P<text>"[^"\\]*"|'[^'\\]*')
    |(?P<mark>%[^%\s]*%|\*\*|[=!<>]=|&&|\|\||\S)""",
    re.VERBOSE,
)
MENDS = {
    "=": "To compare, write ==.",
    "$": "Name a column without its table.",
    "~": "A formula has one ~.",
    "%": "For a remainder, write %%.",
    "and": "Write &.",
    "or": "Write |.",
    "in": "Write %in%.",
}


@dataclass(frozen=True)
class Column:
    """A column of the table, or a word such as `Sum` where an option is expected."""

    name: str


@dataclass(frozen=True)
class Literal:
    """A number, a text, TRUE or FALSE, as a value and as it is written."""

    value: float | str | bool | None
    spelling: str


@dataclass(frozen=True)
class Prefix:
    """A sign or a ! before an operand."""

    operator: str
    operand: Node


@dataclass(frozen=True)
class Chain:
    """Operands between operators that bind equally. A long sum is thus wide, and not deep."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def binding(self) -> int:
        """How tightly the operators bind."""
        return BINDING[self.operators[0]]


@dataclass(frozen=True)
class Call:
    """A function of arguments, named or not. For [1, 2] or {a + b}, the function is the bracket."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


def parse(text: str) -> Node:
    """Read an expression."""
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("")
    return tree


def parts(node: Node) -> tuple[Node, ...]:
    """List what an expression is made of."""
    match node:
        case Prefix(_, operand):
            return (operand,)
        case Chain(operands):
            return operands
        case Call(_, arguments, keywords):
            return *arguments, *(value for _, value in keywords)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """Visit an expression and all within it, from left to right."""
    yield node
    for part in parts(node):
        yield from walk(part)


def columns_in(node: Node) -> list[str]:
    """Name the columns that an expression reads, each once."""
    return list(dict.fromkeys(each.name for each in walk(node) if isinstance(each, Column)))


def spell(node: Node, binding: int = 0) -> str:
    """Write an expression with even spacing, in brackets if it binds less than `binding`."""
    own = ATOM
    match node:
        case Column(text) | Literal(_, text):
            pass
        case Prefix(operator, operand):
            own = NOT if operator == "!" else SIGN
            text = operator + spell(operand, SIGN)
        case Chain((first, *rest), operators):
            own = node.binding
            # Comparisons keep their brackets beside & and |, so that Python's users read the same.
            inner = SUM if own <= COMPARISON else own + 1
            text = spell(first, own if own in (SUM, PRODUCT) else inner)
            for operator, operand in zip(operators, rest, strict=True):
                text += operator if operator in "^:" else f" {operator} "
                text += spell(operand, inner)
        case Call(function, arguments, keywords):
            listed = [*map(spell, arguments), *(f"{key}={spell(each)}" for key, each in keywords)]
            opening = function if function in CLOSING else f"{function}("
            text = opening + ", ".join(listed) + CLOSING[opening[-1]]
    return text if own >= binding else f"({text})"


class _Parser:
    """Precedence climbing over the tokens of a text."""

    def __init__(self, text: str) -> None:
        self.tokens = [(each.lastgroup, each[0]) for each in TOKEN.finditer(text)]
        self.tokens = [("mark", ""), *reversed(self.tokens)]
        self.depth = self.open_calls = 0

    @property
    def next(self) -> str:
        return self.tokens[-1][1]

    def take(self, word: str) -> bool:
        if found := self.next == word:
            self.tokens.pop()
        return found

    def expect(self, word: str) -> None:
        if not self.take(word):
            raise self.unexpected()

    def unexpected(self) -> InputError:
        if not self.next:
            return InputError("It ends too soon: a term or a closing bracket is missing.")
        mend = MENDS.get(self.next, "Put a column name with spaces or marks in `backticks`.")
        return InputError(f"{self.next!r} is not expected where it stands. {mend}")

    def expression(self, above: int = 0) -> Node:
        self.depth += 1
        if self.depth > DEEPEST:
            raise InputError("Its brackets are nested too deeply.")
        left = self.operand()
        while (binding := BINDING.get(self.next, 0)) > above:
            operands, operators = [left], []
            while BINDING.get(self.next) == binding:
                operators.append(self.tokens.pop()[1])
                # Powers group from the right.
                operands.append(self.expression(SIGN if binding == POWER else binding))
            if binding == COMPARISON and len(operators) > 1:
                raise InputError("Join comparisons with &, as in age > 30 & age < 60.")
            left = Chain(tuple(operands), tuple(operators))
        self.depth -= 1
        return left

    def operand(self) -> Node:
        kind, word = self.tokens[-1]
        if kind == "mark" and word not in ("+", "-", "!", *CLOSING):
            raise self.unexpected()
        self.tokens.pop()
        match kind:
            case "number":
                digits = word.removesuffix("L")
                return Literal(float(digits), digits if digits.isdigit() else repr(float(digits)))
            case "text":
                return Literal(word[1:-1], repr(word[1:-1]))
            case "quoted":
                return Column(word[1:-1])
            case "name" if self.take("("):
                return self.call(word, ")")
            case "name":
                constant = self.open_calls and word in CONSTANTS
                return Literal(CONSTANTS[word], word) if constant else Column(word)
        if word == "(":
            first = self.expression()
            if self.take(","):
                return Call(word, (first, *self.call(word, ")").arguments))
            self.expect(")")
            return first
        if word in CLOSING:
            return self.call(word, CLOSING[word])
        return Prefix(word, self.expression(NOT if word == "!" else SIGN))

    def call(self, function: str, closing: str) -> Call:
        arguments, keywords = [], []
        self.open_calls += 1
        while not self.take(closing):
            is_keyword = self.tokens[-1][0] == "name" and self.tokens[-2][1] == "="
            if is_keyword and function not in CLOSING:
                key, _ = self.tokens.pop()[1], self.tokens.pop()
                keywords.append((key, self.option()))
            else:
                arguments.append(self.expression())
            if self.next != closing:
                self.expect(",")
        self.open_calls -= 1
        return Call(function, tuple(arguments), tuple(keywords))

    def option(self) -> Node:
        """T and F are truths only here, since elsewhere they may well be columns."""
        word = self.next
        if word in CONSTANTS_OF_OPTIONS and self.tokens[-2][1] in (",", ")"):
            return Literal(CONSTANTS_OF_OPTIONS[word], self.tokens.pop()[1])
        return self.expression()

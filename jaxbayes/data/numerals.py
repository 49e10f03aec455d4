"""Numbers as people write them: either decimal mark, thousands, currencies and per cent."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SYMBOL = "[$€£¥₹%]"
# A number in which the point is the decimal mark. With the marks swapped, it serves for the comma.
NUMBER = (
    r"[-+]?(?:[1-9][0-9]{0,2}(?:[, '’][0-9]{3})+(?:\.[0-9]*)?"
    r"|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
)


class Parsed(NamedTuple):
    """Each text's number or NaN, and whether its mark could as well part thousands."""

    values: NDArray[np.float64]
    ambiguous: NDArray[np.bool_]


def parse(text: pd.Series, marks: str = "") -> Parsed:
    """Read a column's texts under one convention. `marks` are those that its file shows."""
    text = text.astype(str).str.normalize("NFKC").str.replace("−", "-").str.strip()
    symbols = text.str.replace(f"[^{SYMBOL[1:]}", "", regex=True)
    if symbol := symbols.mode().max() if len(text) else "":
        # 31% beside 0.31 would be a hundred times too large.
        bare = text.str.replace(f"^([-+]?){SYMBOL} ?| ?{SYMBOL}$", r"\1", regex=True)
        text = bare.where(symbols == symbol, "")
        marks = marks or ("." if symbol in "$£" else "")
    point, comma = _readings(text)
    differ = np.isfinite(point - comma) & (point != comma)
    surplus = int(np.isfinite(comma).sum() - np.isfinite(point).sum())
    settled = np.zeros(len(text), bool)
    if differ.any() and len(marks) == 1:
        return Parsed(point if marks == "." else comma, settled)
    # One stray comma must not multiply the other cells by a thousand.
    if not differ.any() or surplus < 0 or surplus > 1:
        return Parsed(comma if surplus > 0 else point, settled)
    # Beside 850, 3.352 is as likely to be 3352.
    outweighed = not surplus and (abs(point[~differ]) > max(abs(point[differ]).max(), 99)).any()
    doubtful = marks or outweighed or text.str.contains(",").any()
    return Parsed(point, differ if doubtful else settled)


def marks_shown(text: pd.Series) -> str:
    """Name the decimal marks that some of these texts can only have: ".", ",", both or none."""
    point, comma = map(np.isfinite, _readings(text.str.replace(f" ?{SYMBOL} ?", "", regex=True)))
    only = {".": point & ~comma, ",": comma & ~point}
    return "".join(mark for mark in only if only[mark].any())


def _readings(text: pd.Series) -> list[NDArray[np.float64]]:
    swapped = text.str.replace(".", "\0").str.replace(",", ".").str.replace("\0", ",")
    return [
        each.where(each.str.fullmatch(NUMBER))
        .str.replace("[, '’+]", "", regex=True)
        .astype("float64[pyarrow]")
        .to_numpy(float, na_value=np.nan)
        for each in (text, swapped)
    ]

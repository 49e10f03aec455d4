"""The scoreboard's page, from its results."""

from pathlib import Path

import jinja2
import pandas as pd

from jaxbayes.data.storage import replacing
from jaxbayes_bench.results import Record
from jaxbayes_bench.scoreboard import plots, tables
from jaxbayes_bench.scoreboard.sections import SECTIONS

PAGE = "README.md"
# Each table's heading, the sections whose results it shows, and how.
TABLES = {
    "Speed": (["speed"], tables.speed),
    "The whole wait": (["waits"], tables.waits),
    "Other commands": (["waits"], tables.commands),
    "Outputs": (["waits", "largest"], tables.outputs),
    "The largest tables": (["largest"], tables.largest),
    "Growth": (["growth"], tables.growth),
    "Cores": (["cores"], tables.cores),
    "Sequential steps": (["steps"], tables.steps),
}
PLOTS = {"speed": plots.speed, "waits": plots.waits, "growth": plots.growth}


def write_page(record: Record, folder: Path) -> Path:
    """Write the page and its plots, and return the page's path."""
    results = {
        name: [each for each in record["results"] if each.get("section") == name]
        for name in SECTIONS
    }
    present, shown, stale = record["versions"]["jaxbayes"], {}, {}
    for heading, (names, make) in TABLES.items():
        if own := [each for name in names for each in results[name]]:
            shown[heading] = make(own)
        if releases := {each.get("release", present) for each in own} - {present}:
            stale[heading] = sorted(releases)
    drawn = {
        f"{name}.svg": svg
        for name, draw in PLOTS.items()
        if results[name] and (svg := draw(results[name]))
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    page = environment.get_template("page.md").render(
        **record,
        tables={heading: _markdown(table) for heading, table in shown.items()},
        plots=drawn,
        misses={heading: found for heading, table in shown.items() if (found := _misses(table))},
        stale=stale,
        absent=[heading for heading in TABLES if heading not in shown],
    )
    for name, text in (drawn | {PAGE: page}).items():
        with replacing(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
    return folder / PAGE


def _markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _misses(table: pd.DataFrame) -> list[str]:
    missed = table.apply(lambda cells: cells.str.contains("**", regex=False)).any(axis=1)
    return [name.partition(" (")[0] for name in table.iloc[:, 0][missed]]

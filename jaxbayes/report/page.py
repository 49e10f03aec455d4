"""The HTML report."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
import pandas as pd

from jaxbayes.report.exhibits import Exhibit, Plot, Table
from jaxbayes.results.checking import ModelCheck
from jaxbayes.results.numbers import rounded
from jaxbayes.results.posterior import Posterior
from jaxbayes.run.verdict import LEAST_ESS, R_HAT_LIMIT
from jaxbayes.version import __version__

MOST_ROWS, NOTEBOOK_ROWS = 500, 12


class Words(NamedTuple):
    """What a report says of its model."""

    title: str
    model_check: ModelCheck
    findings: Sequence[str]
    methods: str


def render(
    posterior: Posterior, words: Words, exhibits: list[Exhibit], made: Mapping[str, pd.DataFrame]
) -> str:
    """Write the page. `made` holds those of the exhibits' tables that are at hand."""
    from jaxbayes.report.plotting import traces

    checks: list[Exhibit] = [
        Table(
            "diagnostics",
            lambda: _diagnostics(posterior.diagnostics),
            "Sampling checks",
            "Effective draws count how many independent draws the chains are worth; 400 are "
            "needed. R-hat is near 1 when the chains agree. Its limit of 1.01 is widened to allow "
            "for chance among many quantities.",
            lambda table: table,
        ),
        Plot(
            "traces",
            lambda: traces(posterior),
            "The slowest quantities",
            "Each colour is a chain. Chains that have converged overlap and show no trend.",
        ),
    ]
    return _template("page.html").render(
        words._asdict(),
        posterior=posterior,
        results=_sections(exhibits, made),
        checks=_sections(checks, {}),
        version=__version__,
    )


def notebook_html(posterior: Posterior, heading: str) -> str:
    """Give the verdict, the notes and the start of the summary, for a notebook to display."""
    summary = posterior.summary()
    table = summary.head(NOTEBOOK_ROWS).to_html(
        float_format="{:.4g}".format, index_names=False, border=0
    )
    return _template("notebook.html").render(
        posterior=posterior, heading=heading, table=table, more=len(summary) - NOTEBOOK_ROWS
    )


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("jaxbayes.report", "")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    ).get_template(name)


def _sections(exhibits: list[Exhibit], made: Mapping[str, pd.DataFrame]) -> list[dict[str, object]]:
    from jaxbayes.report.plotting import to_svg

    sections: list[dict[str, object]] = []
    for each in exhibits:
        if isinstance(each, Plot) and not each.personal:
            image = base64.b64encode(to_svg(each.make()).encode()).decode()
            sections.append({"exhibit": each, "image": image})
        elif isinstance(each, Table) and each.for_reader:
            table = each.for_reader(made[each.name] if each.name in made else each.make())
            rows = table.head(MOST_ROWS).to_numpy().tolist()
            sections.append(
                {"exhibit": each, "header": table.columns, "rows": rows, "total": len(table)}
            )
    return sections


def _diagnostics(diagnostics: pd.DataFrame) -> pd.DataFrame:
    def figure(value: float, places: int, limit: float) -> str:
        return "too few draws" if pd.isna(value) else rounded(value, places, [limit])

    return pd.DataFrame(
        {
            "Variable": name,
            "Quantities": f"{len(rows):,}",
            "Falling short": f"{(rows.shortfall > 1).sum():,}",
            "Fewest effective draws": figure(rows.ess_bulk.min(), 0, LEAST_ESS),
            "Fewest in the tails": figure(rows.ess_tail.min(), 0, LEAST_ESS),
            "Largest R-hat": figure(rows.r_hat.max(), 3, R_HAT_LIMIT),
        }
        for name, rows in diagnostics.groupby("variable")
    )

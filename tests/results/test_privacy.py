"""Values and labels are planted in each family's table, and then sought in what it writes."""

import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import jaxbayes as jb
from jaxbayes.cli.output import OutputFolder
from jaxbayes.data import privacy
from jaxbayes.results import netcdf, saving
from jaxbayes.run import arrays
from jaxbayes.run.holding import Hold

pytestmark = pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")

HIGH, LOW, MIDDLE, LONG, SHORT = 6137.3125, -5942.8125, 417.65625, 777, 7.4375
VALUES = re.compile(r"(?<![\d.,])(6,?137|5,?942|417\.6[56]\d*|777|7\.4375)(?!\d)|\brows? \d")
PERSON = "Zq"
# As the manual lists them.
LABELLED = {"fit.nc", "summary.csv", "subjects.csv", "cycles.csv", "subject_effects.csv"}
WITH_VALUES = {"cycles.csv"}


def planted(cells):
    cells = 1000 * (cells - cells.mean()) / cells.std()
    cells.iloc[[3, 11, 17]] = HIGH, LOW, MIDDLE
    return cells


def named(table, column):
    return table.assign(**{column: PERSON + table[column].astype(str)})


def graph(model):
    table = model.simulate(100, 3).table
    return model, table.assign(q3=planted(table.q3))


def regression(model):
    table = model.simulate(200).table
    return model, table.assign(x=planted(table.x))


def cycles(model):
    table = named(model.simulate(20).table, "subject").astype({"length": float})
    table.loc[[3, 11], "length"] = LONG, SHORT if isinstance(model, jb.SkipTrack) else 7
    return model, table.assign(x=planted(table.x)) if "x" in table else table


def survival(model):
    table = named(model.simulate(80, 4).table, "patient")
    table.loc[5, "time"] = HIGH
    return model, table.assign(
        x=planted(table.x), **{table.columns[-1]: planted(table.iloc[:, -1])}
    )


def diaries(model):
    table = named(model.simulate(6, 20, 2).table, "subject")
    return model, table.assign(y1=planted(table.y1))


def normal(y):
    mean = numpyro.sample("mean", dist.Normal(0, 1000))
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(mean, 1000), obs=y)


def own(model):
    y = planted(pd.Series(np.random.default_rng(0).normal(size=40)))
    return model, {"y": y.to_numpy()}


CASES = [
    (cycles, jb.SkipTrack(mean="~ x")),
    (cycles, jb.PoissonSkipTrack(hyperparameters=(180, 6, 2, 8))),
    (graph, jb.GaussianGraph()),
    (graph, jb.CopulaGraph()),
    (regression, jb.BinaryRegression("y ~ x + I(x > 0)")),
    (regression, jb.BivariateLogistic("a + b ~ x")),
    (survival, jb.DiscreteSurvival(id="patient", adjust="~ x", cuts=[0.3, 1])),
    (diaries, jb.HierarchicalVAR(standardize="subject")),
    (own, jb.NumPyroModel(normal)),
]


def cases(quick):
    return [
        pytest.param(*case, id=type(case[1]).__name__, marks=[] if at < quick else pytest.mark.slow)
        for at, case in enumerate(CASES)
    ]


def text_of(path):
    """Give all that a reader could find in a file, but for the numbers that arrays hold."""
    if path.suffix == ".nc":
        with xr.open_datatree(path) as tree:
            held = [each.values for node in tree.subtree for each in node.variables.values()]
            labels = [str(each.tolist()) for each in held if each.dtype.kind in "OUT"]
            assert_holds_no_value(held)
            return " ".join([tree["jaxbayes"].attrs["header"], *labels])
    text = path.read_text(encoding="utf-8")

    def words(image):
        return " ".join(ElementTree.fromstring(base64.b64decode(image[1])).itertext())

    return re.sub(r'base64,([^"]+)', words, text)


def assert_holds_no_value(held):
    for each in held:
        assert each.dtype.kind != "f" or not np.isin(each, [HIGH, LOW, MIDDLE, LONG, SHORT]).any()


@pytest.mark.parametrize(("plant", "model"), cases(quick=len(CASES)))
def test_what_a_fit_keeps_of_its_table_quotes_no_row(plant, model):
    model, table = plant(model)
    problem = model.prepare(model.read(table))
    facts = saving.converter().unstructure(problem.facts)
    kept = json.dumps([problem.notes, problem.cautions, facts, problem.model.arguments()])
    assert not VALUES.findall(kept) and PERSON not in kept


@pytest.mark.parametrize(("plant", "model"), cases(quick=1))
def test_only_the_outputs_that_the_manual_names_hold_anything_of_a_person(plant, model, tmp_path):
    model, table = plant(model)
    fit = model.fit(table, seed=1, warmup=30, draws=50, checkpoint=tmp_path / "checkpoint")
    folder = OutputFolder(tmp_path / "out", {"": type(fit)}, [], Hold())
    folder.write({"": fit}, finished=True)
    assert fit.tables().keys() <= {"summary", "checks", *fit.table_names}
    for path in folder.path.iterdir():
        text = text_of(path)
        assert path.name in WITH_VALUES or not VALUES.findall(text), path.name
        assert path.name in LABELLED or not re.search(rf"{PERSON}\d+\b", text), path.name
    for path in (tmp_path / "checkpoint").iterdir():
        assert PERSON not in json.dumps(arrays.read(path.read_bytes())["header"])


def test_a_warning_names_the_rows_and_its_note_only_counts_them():
    model, table = cycles(jb.SkipTrack())
    cautions = model.prepare(model.read(table)).cautions
    with pytest.warns(jb.FitWarning) as caught:
        jb.errors.warn_of(cautions)
    assert "777 days (row 4)" in str(caught[0].message) and "can explain: 1." in cautions[0]


def test_the_margin_of_a_fine_item_holds_none_of_its_values():
    model = jb.CopulaGraph()
    for rows in (14, 150, 3000):
        table = model.simulate(rows, 3, missing=0).table
        facts = model.prepare(model.read(table)).facts
        margin, item = facts.margins[2], facts.items[2]
        held = [*margin.tops, *margin.typical, item.lowest, item.highest]
        assert not np.isin(held, table.q3).any()
        assert facts.items[0].lowest == table.q1.min()


def test_extremes_are_exact_where_several_rows_share_them():
    values = np.array([0.1, 0.1, 0.1, 4, 5, 99])
    assert (privacy.lowest(values), privacy.highest(values)) == (0.1, 36)


def test_the_notes_of_earlier_formats_lose_what_they_quoted(tmp_path):
    with xr.open_datatree((Path(__file__).parents[1] / "saved") / "format2_skiptrack.nc") as tree:
        header = json.loads(tree["jaxbayes"].attrs["header"])
        header["notes"] = [
            "Lengths of 777, 800 days (rows 4, 9) are more than max_skips=2 can explain.",
            "The labels 'Zq1', 'zq1' differ only in case, and count as different people.",
            "Values that look like missing codes were read as real: '999 in x'. If they are codes",
        ]
        tree["jaxbayes"].attrs["header"] = json.dumps(header)
        (tmp_path / "fit.nc").write_bytes(netcdf.encode(tree.load()))
    notes = " ".join(jb.load(tmp_path / "fit.nc").notes)
    assert "Some lengths are more than" in notes and not re.search(r"777|Zq|999|rows", notes)

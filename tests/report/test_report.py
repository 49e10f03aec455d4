import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxbayes as jb
from jaxbayes.cli.output import OutputFolder
from jaxbayes.report.plotting import to_svg
from jaxbayes.results.checking import conclude, observed_first, tabulate
from jaxbayes.results.intervals import ESTIMATE
from jaxbayes.results.numbers import chances, estimate
from jaxbayes.run.holding import Hold

NAMES = ["<script>alert(1)</script>", "=1+1", "âge du patient", r"$\frac$ cost", "睡眠", "a\x07\nb"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        encoded = (link.removeprefix("data:image/svg+xml;base64,") for link in self.links)
        return [ElementTree.fromstring(base64.b64decode(each, validate=True)) for each in encoded]


def write_results(fit, folder):
    OutputFolder(folder, {"": type(fit)}, [], Hold()).write({"": fit}, finished=True)


def test_users_text_stays_text_in_a_page_that_needs_nothing_else(survey, tmp_path):
    survey.columns = ["<b>site</b>", *NAMES]
    survey["<b>site</b>"] = survey["<b>site</b>"].map("@<i>{}".format)
    fit = jb.CopulaGraph(cluster="<b>site</b>").fit(survey, seed=1)
    write_results(fit, tmp_path)
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(name in page.text for name in NAMES)
    assert len(page.pictures()) == len(fit.plots())
    assert all(name in "".join(page.pictures()[0].itertext()) for name in NAMES[1:5])
    for table in tmp_path.glob("*.csv"):
        assert not re.search(r'(^|,)"?[=@]', table.read_text(encoding="utf-8"), re.MULTILINE)
    assert jb.load(tmp_path / "fit.nc").items == NAMES


@pytest.mark.parametrize("draws", [1, 40])
def test_a_short_run_says_everywhere_that_it_did_not_converge(model, survey, draws, tmp_path):
    with pytest.warns(jb.FitWarning, match="Not converged"):
        fit = model.fit(survey, warmup=10, draws=draws, seed=1)
    assert fit.converged is False
    assert "Fit again without `draws`" in repr(fit)
    assert not fit.summary().converged.any()
    assert all("Not converged" in to_svg(plot) for plot in fit.plots().values())
    fit.report(tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert text.index("Not converged") < text.index("The data")


def test_a_converged_fit_carries_no_alarm(fit):
    assert not any("Not converged" in to_svg(plot) for plot in fit.plots().values())


def test_a_notebook_shows_the_verdict_and_the_summary_as_text(survey, tmp_path):
    survey.columns = ["school", *NAMES]
    fit = jb.CopulaGraph(cluster="school").fit(survey, seed=1)
    (tmp_path / "cell.html").write_text(fit._repr_html_(), encoding="utf-8")
    page = Page(tmp_path / "cell.html")
    assert "table" in page.tags and "script" not in page.tags
    assert fit.verdict in page.text and NAMES[0] in page.text


def test_a_model_that_does_not_suit_the_data_is_said_to_at_the_top(fit, tmp_path):
    model = jb.GaussianGraph()
    skewed = model.fit(np.exp(model.simulate(100, 4, seed=1).table), seed=1)
    assert skewed.converged and skewed.model_check.suits is False
    write_results(skewed, tmp_path)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'class="verdict doubtful"' in text
    assert text.index("does not suit the data") < text.index("Converged") < text.index("The data")
    assert json.loads((tmp_path / "run.json").read_bytes())["model_check"]["suits"] is False
    fit.report(tmp_path / "report.html")
    assert fit.model_check.suits and 'class="verdict"' in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert jb.load(tmp_path / "fit.nc").model_check.suits is None


@pytest.mark.parametrize("statistics", [4, 32, 500])
def test_checks_of_a_right_model_seldom_raise_the_alarm_and_one_far_out_does(statistics):
    rng, runs = np.random.default_rng(0), 60
    tables = [rng.normal(size=(201, statistics)) for _ in range(runs)]

    def suits(figures):
        return conclude(tabulate(observed_first(pd.DataFrame(figures).add_prefix("s")))).suits

    assert runs - sum(map(suits, tables)) <= stats.binom.ppf(0.999, runs, 0.05)
    tables[0][0, 2] = -7
    assert not suits(tables[0])


@pytest.mark.parametrize(
    ("figures", "ratios", "phrase"),
    [
        ((4.91, 0.612, 37.8), True, "4.91 (0.61 to 37.8)"),
        ((1.31, 0.9996, 1.72), True, "1.31 (0.9996 to 1.72)"),
        ((1.0021, 1.0003, 1.0039), True, "1.0021 (1.0003 to 1.0039)"),
        ((0.052, 0.00031, 1250.4), True, "0.052 (0.00031 to 1,250)"),
        ((12.3, 0.04, 25.1), False, "12 (0.04 to 25)"),
        ((0.001, -0.214, 0.216), False, "0.00 (−0.21 to 0.22)"),
        ((3.1e-12, 1.2e-12, 5e-12), False, "3.1e−12 (1.2e−12 to 5e−12)"),
    ],
)
def test_estimates_keep_the_digits_that_matter(figures, ratios, phrase):
    assert estimate(pd.DataFrame([figures], columns=ESTIMATE), ratios=ratios) == [phrase]


@given(st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3), st.booleans())
def test_rounding_moves_no_end_of_an_interval_onto_or_past_no_effect(figures, ratios):
    low, mean, high = sorted(map(abs, figures) if ratios else figures)
    [phrase] = estimate(pd.DataFrame([(mean, low, high)], columns=ESTIMATE), ratios=ratios)
    _, *ends = map(float, re.split(r" \(| to ", phrase[:-1].replace("−", "-").replace(",", "")))
    for neutral in (0, 1):
        assert (
            np.sign(np.subtract(ends, neutral)).tolist()
            == np.sign([low - neutral, high - neutral]).tolist()
        )


def test_probabilities_stay_on_their_side_of_a_rule():
    shown = chances([0.5, 0.504, 0.9496, 0.95, 0.974, 0.63, 0.999])
    assert shown == ["50%", "50.4%", "94.96%", "95%", "97%", "63%", ">99%"]

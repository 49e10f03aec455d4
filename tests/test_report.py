import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import jaxbayes as jb
from jaxbayes.report.plotting import to_svg
from jaxbayes.results import write_results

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

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import jaxbayes as jb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(blocks):
    names = {"__name__": "__main__"}
    exec("\n".join(blocks), names)
    return names


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(examples(page))
    fits = [*names.get("fits", {}).values(), *filter(None, [names.get("fit")])]
    assert fits and all(fit.converged for fit in fits)


def test_the_new_model_is_short_and_right_and_is_saved_and_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, use = examples(ROOT / "docs/kernels.md")[-2:]
    assert len(model.splitlines()) < 80
    names = run([model, use])
    fit, counts = names["fit"], names["table"].infections.to_numpy()

    beta = np.linspace(1e-3, 2, 4000)
    log_density = stats.nbinom.logpmf(counts[:, None], 2, beta / (1 + beta)).sum(0) - beta
    found = fit.summary().loc["beta"]
    assert abs(found["mean"] - beta @ softmax(log_density)) < 4.5 * found.sd / found.ess_bulk**0.5
    assert fit.model_check.suits and len(fit.check("prior")) == 1
    assert fit.extend(10).run.draws == fit.run.draws + 10
    assert "The average hospital expects" in Path("infections.html").read_text(encoding="utf-8")
    with pytest.raises(jb.InputError, match="unknown model, Infections"):
        jb.load("infections.nc")


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

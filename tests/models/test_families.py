"""What holds for all five families alike."""

from pathlib import Path

import numpy as np
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
@pytest.mark.parametrize("sampler", [0, -1], ids=["tuned", "numpyro"])
@pytest.mark.parametrize(
    ("model", "size"),
    [
        (jb.SkipTrack(max_skips=2), (8, 4)),
        (jb.PoissonSkipTrack(max_skips=2, hyperparameters=(180, 6, 2, 8)), (8, 4)),
        (jb.DiscreteSurvival(), (60, 5)),
        (jb.HierarchicalVAR(subject_means=False), (5, 12, 2)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_number_of_chains_keeps_its_axis_and_differs(model, size, sampler):
    table = model.simulate(*size, seed=1).table
    for chains in (1, 2, 3, 64):
        fit = model.fit(
            table, chains=chains, warmup=20, draws=10, seed=1, sampler=model.samplers[sampler]
        )
        draws = [
            each.to_numpy().reshape(chains, 10, -1) for each in fit.idata["posterior"].values()
        ]
        assert len(np.unique(np.concatenate(draws, 2).reshape(chains, -1), axis=0)) == chains


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem
)
def test_a_second_fit_and_its_outputs_compile_nothing(config, compiles, tmp_path):
    job = read_config(config)
    for seed in (1, 2):
        compiles.clear()
        fit = job.model.fit(job.table, seed=seed)
        fit.report(tmp_path / "report.html")
        fit.predict(job.table)
    assert not compiles

import json

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbayes as jb

# Each has a column of labels, "who", and one of measurements, "age".
FAMILIES = {
    "graph": jb.CopulaGraph(columns=["age", "mood"], cluster="who"),
    "regression": jb.BinaryRegression("died ~ age + C(who)"),
    "cycles": jb.SkipTrack(subject="who", mean="~ age"),
    "survival": jb.DiscreteSurvival(event="died", cuts=[3, 6], adjust="~ C(who)", features=["age"]),
    "var": jb.HierarchicalVAR(subject="who", series=["age", "mood"]),
}


@pytest.fixture(params=FAMILIES.values(), ids=FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def people():
    """Twelve people with ten rows each, which every family can read."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "who": np.repeat(list("abcdefghijkl"), 10),
            "time": np.tile(np.arange(1, 11), 12),
            "age": rng.integers(20, 80, 120),
            "mood": rng.normal(size=120).round(2),
            "length": rng.integers(25, 33, 120),
            "died": rng.permuted(np.tile([0, 1], (12, 5)), axis=1).ravel(),
        }
    )


@pytest.fixture
def saved(tmp_path):
    """Write a frame as a file, and give its path."""

    def write(table, name="table.csv", **options):
        writer = table.to_excel if name.endswith("xlsx") else table.to_csv
        writer(path := tmp_path / name, index=False, **options)
        return path

    return write


@pytest.fixture(scope="session")
def assert_same_problem():
    def check(one, other):
        arrays = (jax.tree.leaves(each.data) for each in (one, other))
        for first, second in zip(*arrays, strict=True):
            np.testing.assert_array_equal(first, second)
        assert one.coords == other.coords

    return check


@pytest.fixture
def config(tmp_path):
    """Write the config of a model for a file, with further lines under [data]."""

    def write(model, path, lines=""):
        arguments = {"name": type(model).__name__} | model.arguments()
        given = (f"{name} = {json.dumps(value)}" for name, value in arguments.items() if value)
        text = "\n".join(["[data]", f'path = "{path.name}"', lines, "[model]", *given])
        (tmp_path / "job.toml").write_text(text, encoding="utf-8")
        return tmp_path / "job.toml"

    return write

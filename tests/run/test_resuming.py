"""Checkpoints, extension and replicates, in one process."""

import errno
import os
import signal
import uuid
import warnings
from pathlib import Path

import pytest
import xarray as xr

import jaxbayes as jb
from jaxbayes.cli.batch import run_job
from jaxbayes.cli.config import Config, read_config
from jaxbayes.models.base.model import folder_name
from jaxbayes.run import arrays, checkpoint, runner, schedule, steadying, store
from jaxbayes.run.schedule import Schedule

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
GRAPH = jb.GaussianGraph()

pytestmark = pytest.mark.cpu


class Killed(BaseException):
    """Stands for SIGKILL: nothing in the product handles it."""


@pytest.fixture(scope="module")
def table():
    return GRAPH.simulate(100, 4, seed=1).table


@pytest.fixture
def saves_often(monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
    monkeypatch.setattr(schedule, "CALL_GROWTH", 1)


def after_calls(monkeypatch, counts, action):
    """Act after each of so many pieces of work, between running them and saving them."""
    keep, left = Schedule.keep, list(counts)

    def counted(self, *arguments):
        keep(self, *arguments)
        if left:
            left[0] -= 1
            if not left[0]:
                left.pop(0)
                action()

    monkeypatch.setattr(Schedule, "keep", counted)


def kill():
    raise Killed


def fit_through_kills(monkeypatch, model, table, counts, **settings):
    after_calls(monkeypatch, counts, kill)
    for _ in counts:
        with pytest.raises(Killed):
            model.fit(table, **settings)
    return model.fit(table, **settings)


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_each_model_resumes_to_the_same_draws(config, tmp_path, monkeypatch, saves_often):
    job, settings = read_config(config), {"seed": 1, "warmup": 32, "draws": 100}
    calls, keep = [], Schedule.keep
    monkeypatch.setattr(schedule, "FIRST_CALL_SWEEPS", 2)
    monkeypatch.setattr(Schedule, "keep", lambda *arguments: calls.append(keep(*arguments)))
    alone = job.model.fit(job.table, **settings)
    counts = [2, len(calls) // 3 + 1, len(calls) // 3 + 1]
    resumed = fit_through_kills(
        monkeypatch, job.model, job.table, counts, checkpoint=tmp_path, **settings
    )
    xr.testing.assert_identical(resumed.idata, alone.idata)
    assert resumed.run == alone.run


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
@pytest.mark.parametrize("sampler", ["chees", "nuts"])
def test_samplers_that_change_their_program_or_hold_keys_resume(
    sampler, tmp_path, monkeypatch, saves_often
):
    model = jb.BinaryRegression("y ~ a + b")
    table, settings = (
        model.simulate(300).table,
        {"seed": 1, "warmup": 100, "draws": 100, "sampler": sampler},
    )
    alone = model.fit(table, **settings)
    resumed = fit_through_kills(
        monkeypatch, model, table, [4, 4, 5], checkpoint=tmp_path, **settings
    )
    xr.testing.assert_identical(resumed.idata, alone.idata)


def test_a_run_to_convergence_resumes_through_thinning_with_its_own_seed(
    table, tmp_path, monkeypatch, saves_often
):
    monkeypatch.setattr(store, "MOST_CHAIN_DRAWS", 120)
    monkeypatch.setattr(store, "FEWEST_DRAWS", 480)
    monkeypatch.setattr(steadying, "STEADY_DRAWS", 480)
    with warnings.catch_warnings(action="ignore", category=jb.FitWarning):
        resumed = fit_through_kills(
            monkeypatch, GRAPH, table, [12, 9], checkpoint=tmp_path, max_draws=900
        )
        alone = GRAPH.fit(table, seed=resumed.run.seed, max_draws=900)
        again = GRAPH.fit(table, checkpoint=tmp_path, max_draws=900)
    assert alone.run.thin > 1 and resumed.run == alone.run == again.run
    xr.testing.assert_identical(resumed.idata, alone.idata)
    xr.testing.assert_identical(again.idata, alone.idata)


def test_a_save_costs_the_same_however_many_draws_there_are(table, tmp_path, saves_often):
    GRAPH.fit(table, seed=1, draws=800, checkpoint=tmp_path)
    sizes = [path.stat().st_size for path in sorted(tmp_path.glob("draws-*"))]
    assert len(sizes) > 40 and max(sizes[-10:]) <= max(sizes[:20])
    assert len(list(tmp_path.glob("state-*"))) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: (GRAPH, t.assign(q1=t.q1[::-1].to_numpy()), {}), "its data"),
        (lambda t: (jb.GaussianGraph(t=0.5), t, {}), "its model"),
        (lambda t: (GRAPH, t, {"seed": 2}), "its seed"),
        (lambda t: (GRAPH, t, {"chains": 3, "warmup": 5}), "its chains and warmup"),
    ],
)
def test_a_checkpoint_of_other_data_or_settings_is_refused_and_kept(
    table, tmp_path, change, message
):
    GRAPH.fit(table, seed=1, checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model, other, settings = change(table)
    with pytest.raises(jb.InputError, match=message):
        model.fit(other, checkpoint=tmp_path, **settings)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kind", ["state", "draws"])
def test_a_truncated_file_is_named_and_the_save_before_it_still_serves(
    table, tmp_path, saves_often, kind
):
    whole = GRAPH.fit(table, seed=1, checkpoint=tmp_path)
    last = max(tmp_path.glob(f"{kind}-*"))
    last.write_bytes(last.read_bytes()[:-40])
    with pytest.raises(jb.InputError, match=f"{last.name} is damaged.*resume from the save before"):
        GRAPH.fit(table, checkpoint=tmp_path)
    max(tmp_path.glob("state-*")).unlink()
    xr.testing.assert_identical(GRAPH.fit(table, checkpoint=tmp_path).idata, whole.idata)


def test_a_full_disk_is_reported_and_loses_nothing_saved(table, tmp_path, monkeypatch, saves_often):
    def fill_the_disk(bundle, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        after_calls(patch, [20], lambda: patch.setattr(arrays, "write", fill_the_disk))
        with pytest.raises(OSError, match=r"No space left.*is intact"):
            GRAPH.fit(table, seed=1, checkpoint=tmp_path)
    assert max(tmp_path.iterdir()).name == "state-000019.npz" and not list(tmp_path.glob(".*"))
    xr.testing.assert_identical(
        GRAPH.fit(table, checkpoint=tmp_path).idata, GRAPH.fit(table, seed=1).idata
    )


def test_ctrl_c_saves_and_returns_the_draws_so_far(table, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "CALL_GROWTH", 1)
    after_calls(monkeypatch, [15], lambda: signal.raise_signal(signal.SIGINT))
    with pytest.warns(jb.FitWarning, match="interrupted"):
        part = GRAPH.fit(table, seed=1, draws=600, checkpoint=tmp_path)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    whole = GRAPH.fit(table, draws=600, checkpoint=tmp_path)
    assert 0 < part.run.draws < whole.run.draws
    xr.testing.assert_equal(
        part.idata["posterior"].to_dataset(),
        whole.idata["posterior"].to_dataset().head(draw=part.run.draws),
    )


def test_an_object_store_holds_checkpoints_and_fits(table, monkeypatch, saves_often):
    bucket = f"memory://{uuid.uuid4().hex}"
    resumed = fit_through_kills(monkeypatch, GRAPH, table, [15], seed=1, checkpoint=f"{bucket}/run")
    resumed.save(f"{bucket}/fit.nc")
    xr.testing.assert_identical(jb.load(f"{bucket}/fit.nc").idata, GRAPH.fit(table, seed=1).idata)
    with pytest.raises(jb.InputError, match="Cannot use abacus://"):
        resumed.save("abacus://fit.nc")


@pytest.mark.parametrize("source", ["memory", "checkpoint", "retracing"])
def test_an_extended_fit_is_the_longer_run(table, tmp_path, monkeypatch, source):
    fit = GRAPH.fit(table, seed=1, checkpoint=tmp_path / "run")
    longer, before = GRAPH.fit(table, seed=1, draws=fit.run.draws + 90), fit.idata.copy(deep=True)
    settings = {"checkpoint": tmp_path / "run"} if source == "checkpoint" else {}
    if source != "memory":
        fit.save(tmp_path / "fit.nc")
        with pytest.raises(jb.InputError, match=r"jb.load\(path, data="):
            jb.load(tmp_path / "fit.nc").extend(90)
        fit = jb.load(tmp_path / "fit.nc", data=table)
    sweeps, keep = [], Schedule.keep
    monkeypatch.setattr(
        Schedule,
        "keep",
        lambda self, work, *rest: (
            sweeps.append(work.records * work.thin) or keep(self, work, *rest)
        ),
    )
    extended = fit.extend(40, **settings).extend(50)
    assert sum(sweeps) == 90 + fit.timing.sweeps * (source == "retracing")
    xr.testing.assert_identical(extended.idata, longer.idata)
    xr.testing.assert_identical(fit.idata, before)


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_a_thinned_fit_is_extended_at_its_own_spacing(table):
    fit = GRAPH.fit(table, seed=1, draws=4000, memory_gb=1e-3)
    extended = fit.extend(10)
    assert extended.run.thin == fit.run.thin > 1 and extended.run.draws == fit.run.draws + 10
    xr.testing.assert_equal(
        extended.idata["posterior"].to_dataset().head(draw=fit.run.draws),
        fit.idata["posterior"].to_dataset(),
    )


def test_replicates_of_one_shape_share_a_vmapped_call_and_follow_their_own_data(
    monkeypatch, assert_same_posterior
):
    tables, together, advance = (
        [GRAPH.simulate(100, 4, seed=seed).table for seed in range(3)],
        [],
        runner.advance_together,
    )
    monkeypatch.setattr(
        runner,
        "advance_together",
        lambda chains, work: together.append(len(chains)) or advance(chains, work),
    )
    fits = jb.fit_many(GRAPH, tables, seed=1)
    assert together[0] == 3 and all(fit.converged for fit in fits)
    for fit, table in zip(fits, tables, strict=True):
        assert_same_posterior(fit, GRAPH.fit(table, draws=10_000, seed=2))


def test_named_models_are_all_checked_first_and_then_compared(table, tmp_path, compiles):
    models = {"loose": jb.GaussianGraph(t=1), "tight": jb.GaussianGraph(t=1e-4)}
    with pytest.raises(jb.InputError, match=r"In 'typo'.*Did you mean"):
        jb.fit_many(models | {"typo": jb.GaussianGraph(columns=["q11", "q2"])}, table)
    assert not compiles
    with pytest.raises(jb.InputError, match="same names"):
        jb.fit_many(models, {"loose": table})
    fits = jb.fit_many(models, table, seed=1, checkpoint=tmp_path)
    compared = jb.compare(fits)
    assert len(list(tmp_path.iterdir())) == 2 and compared.converged.all()
    assert compared.mean_strength["tight"] < compared.mean_strength["loose"]
    assert compared[["present", "absent", "inconclusive"]].sum(axis=1).tolist() == [6, 6]
    wide = jb.fit_many(models, GRAPH.simulate(20_000, 4, seed=1).table, seed=1)
    assert (
        jb.compare(wide).absent["tight"]
        == (wide["tight"].edges().verdict == "negligible").sum()
        > 0
    )


def test_force_starts_again_only_the_variant_whose_checkpoint_is_unusable(table, tmp_path, caplog):
    models = {"same": GRAPH, "changed": jb.GaussianGraph(t=1)}
    jb.fit_many(models, table, seed=1, checkpoint=tmp_path / "checkpoint")
    models["changed"] = jb.GaussianGraph(t=0.1)
    configs = {name: Config(model, table, {"seed": 1}) for name, model in models.items()}
    with caplog.at_level("INFO", "jaxbayes"):
        fits = run_job(configs, tmp_path, force=True, checkpoint=True, distributed=False)
    assert fits["changed"].model.t == 0.1
    [resumed] = [line for line in caplog.messages if line.startswith("Resuming")]
    assert resumed.endswith(folder_name("same"))

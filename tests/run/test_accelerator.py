"""An accelerator's path, taken on the CPU; and what only a card can show, where there is one."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config
from jaxbayes.run import memory, program
from jaxbayes.run.chains import Chains
from jaxbayes.run.settings import Settings
from jaxbayes_kernels import Platform

CONFIGS = {
    path.stem: path for path in sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
}
ACCELERATED = """
from jaxbayes.cli.main import app
from jaxbayes_kernels import Platform
Platform.of = lambda device: Platform(device.platform, accelerated=True)
app()
"""
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def take_path(monkeypatch):
    def take(platform):
        monkeypatch.setattr(Platform, "of", lambda device: platform)

    return take


@pytest.fixture
def assert_as_on_cpu(assert_same_posterior):
    def check(name, folder):
        job, fit = read_config(CONFIGS[name]), jb.load(folder / "fit.nc")
        plain = job.model.fit(job.table, seed=2, devices="cpu")
        assert fit.converged and fit.run.chains >= 32 > plain.run.chains
        variable = next(name for name in fit.idata["posterior"] if fit.variables[name].headline)
        assert_same_posterior(fit, plain, variable)
        return fit

    return check


@pytest.mark.cpu
@pytest.mark.parametrize(
    "name",
    [pytest.param(each, marks=() if "gaussian" in each else pytest.mark.slow) for each in CONFIGS],
)
def test_the_path_agrees_with_a_cpus_on_four_devices(name, assert_as_on_cpu, tmp_path):
    environment = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    python("-c", ACCELERATED, "fit", CONFIGS[name], "--out", tmp_path, **environment)
    assert len(assert_as_on_cpu(name, tmp_path).run.devices) == 4


@needs_gpu
@pytest.mark.parametrize("name", CONFIGS)
def test_a_card_agrees_with_a_cpu_and_reports_without_one(name, assert_as_on_cpu, tmp_path):
    python("-m", "jaxbayes", "fit", CONFIGS[name], "--out", tmp_path, JAX_PLATFORMS="cuda")
    assert assert_as_on_cpu(name, tmp_path).run.devices[0].startswith(jax.devices()[0].device_kind)


def test_outputs_use_the_default_device_where_jax_has_no_cpu(monkeypatch):
    def local_devices(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return jax.devices()

    monkeypatch.setattr(program, "backends", lambda: {"cuda": None})
    monkeypatch.setattr(jax, "local_devices", local_devices)
    assert program.host_call(jax.numpy.square, "float32")(3.0) == 9


@pytest.mark.cpu
def test_a_fit_computes_nothing_on_a_device_that_it_was_not_given():
    script = """
import jax, numpy as np, jaxbayes as jb
from jax._src import compiler
used, options = set(), compiler.get_compile_options
def spy(*given, **named):
    for device in np.ravel(list(named["device_assignment"])):
        used.add(getattr(device, "id", device))
    return options(*given, **named)
compiler.get_compile_options = spy
first, second = jax.devices()
jax.config.update("jax_default_device", second)
model = jb.BinaryRegression("y ~ x")
table = model.simulate(200).table
model.fit(table, devices=[first], sampler="chees", chains=2, draws=50).predict(table)
print(*used)
"""
    assert python("-c", script, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu").strip() == "0"


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_chains_take_turns_in_groups_that_fit_the_device(take_path, monkeypatch):
    take_path(Platform(jax.default_backend(), accelerated=True))
    model = jb.BinaryRegression("y ~ x")
    table, start, planned = model.simulate(3000, seed=1).table, Chains.start, []

    def watch(chains, saved):
        start(chains, saved)
        working = memory.working_bytes(chains._compile_group(chains.layout.state))
        planned.append((chains.layout.group_size, working))

    def fit(room):
        monkeypatch.setattr(memory, "room_on", lambda device: room)
        return model.fit(table, seed=1, draws=256, devices=jax.devices())

    monkeypatch.setattr(Chains, "start", watch)
    whole = fit(10**12)
    parted = fit(room := planned[0][1] // 2)
    assert planned[0][0] == 32 > planned[1][0] and planned[1][1] < room
    np.testing.assert_allclose(parted.draws("coef")[:, :16], whole.draws("coef")[:, :16], atol=1e-3)
    with pytest.raises(jb.InputError, match=r"32 chains need .* room for 1e-05"):
        fit(10**4)


@pytest.mark.parametrize(("limit", "refused"), [("max\n", False), ("100000000\n", True)])
def test_a_containers_limit_counts(limit, refused, model, survey, monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "absent", tmp_path / "memory.max"])
    assert (memory.free_on_host() <= 0) == refused
    if refused:
        with pytest.raises(jb.InputError, match=r"0.0 GB is free"):
            model.fit(survey)


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
def test_a_table_that_needs_float64_is_never_given_less(monkeypatch):
    tpu, cpu = Platform("tpu", accelerated=True), Platform("cpu", accelerated=False)
    monkeypatch.setattr(
        Settings, "platform", property(lambda own: cpu if own.devices == "cpu" else tpu)
    )
    model = jb.GaussianGraph()
    table = model.simulate(500, 3, seed=1).table
    table["echo"] = table.iloc[:, 0] + np.random.default_rng(0).normal(0, 0.005, 500)
    with pytest.raises(jb.InputError, match=r'which this table needs. Use devices="cpu"'):
        model.fit(table, devices=jax.devices())
    run = model.fit(table, warmup=2, draws=2).run
    assert (run.dtype, run.devices) == ("float64", ["cpu 0"])

"""Every tuned kernel lowers for accelerators, which needs none to be present."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbayes as jb
from jaxbayes.cli.config import read_config
from jaxbayes.run import layout
from jaxbayes.run.settings import Settings
from jaxbayes_kernels import Pilot, Platform, program

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
CHAINS, PLATFORM = 4, Platform("tpu", accelerated=True)


def lower(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*arguments).mlir_module()
    assert "f32>" in text and "f64>" not in text
    assert not re.findall(r"custom_call @\S*(?:callback|lapack)", text)


def lower_kernel(kernel, data):
    plan, seed = layout.plan(kernel, data, CHAINS, PLATFORM, 1), np.uint32(0)
    advance = program.advancer(kernel, 2, kernel.adapt is not None, PLATFORM)

    tuning = jax.device_get(kernel.init_tuning(data))

    def run(numbers, span, data):
        states = program.starter(kernel, PLATFORM)((numbers,), seed, data)
        return advance(numbers, states, seed, span, tuning, data).draws

    lower(
        run,
        np.arange(plan.group_size, dtype=np.uint32),
        program.Span.of(0, 0, 0, True),
        data,
    )


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_kernel_lowers_for_cuda_and_tpu_in_float32_without_callbacks(config):
    model, table = (job := read_config(config)).model, job.table
    if isinstance(model, jb.SkipTrack):
        table = model.simulate(1300).table  # Two slabs.
    job = model.prepare(table, Settings())
    data = jax.tree.map(
        lambda leaf: np.float32(leaf) if np.asarray(leaf).dtype.kind == "f" else leaf, job.data
    )
    with PLATFORM.active():
        if not isinstance(job.kernel, Pilot):
            return lower_kernel(job.kernel, data)
        explore = program.explorer(job.kernel, PLATFORM)
        lower(explore, np.uint32(0), data)
        findings = jax.tree.map(
            lambda leaf: np.ones(leaf.shape, leaf.dtype), explore.eval_shape(np.uint32(0), data)
        )
        for adequate in (True, False):
            lower_kernel(*job.kernel.choose(findings._replace(adequate=adequate), data))

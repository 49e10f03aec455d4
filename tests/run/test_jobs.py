"""`jaxbayes fit` as a batch job: real processes that are killed, on devices and on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
import xarray as xr

import jaxbayes as jb
from jaxbayes.cli.config import read_config
from jaxbayes.run import hosts

CONFIGS = {
    path.stem: path for path in sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
}
# The command, but saving after every call and pausing, so that a small run can be caught midway.
COMMAND = """
import time
from jaxbayes.cli.main import app
from jaxbayes.run import checkpoint, schedule
schedule.CALL_GROWTH = 1
checkpoint.Checkpoint.is_due = lambda self: time.sleep(0.01) or True
app()
"""
# Five chains divide evenly among neither four devices nor two hosts, and they adapt together.
SURVIVAL = """
data.simulate = { rows = 300, features = 200, effects = 4, seed = 1 }
model.name = "DiscreteSurvival"
model.cuts = [0.09, 0.32, 0.67, 1.7]
model.id = "patient"
model.adjust = "~ age"
run = { seed = 1, chains = 5, warmup = 60, draws = 700 }
"""
PATIENCE = 120

pytestmark = [pytest.mark.cpu, pytest.mark.long]


@pytest.fixture
def start(tmp_path):
    def end(process):
        process.kill()
        process.communicate()

    def launch(config, *options, out="out", **environment):
        command = [sys.executable, "-c", COMMAND, "fit", config, "--out", tmp_path / out, *options]
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stderr=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.callback(end, process)
        return process

    with ExitStack() as stack:
        yield launch


@pytest.fixture(scope="module")
def survival(tmp_path_factory):
    config = tmp_path_factory.mktemp("job") / "survival.toml"
    config.write_text(SURVIVAL)
    job = read_config(config)
    return config, job.model.fit(job.table, **job.settings)


def saves(folder):
    return len(list(folder.glob("out/checkpoint/draws-*")))


def wait_for(process, folder, count):
    deadline = time.monotonic() + PATIENCE
    while saves(folder) < count:
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.002)


def finish(process, *codes):
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode in codes, errors
    return out + errors


@pytest.mark.filterwarnings("ignore::jaxbayes.FitWarning")
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "gaussian_graph")) for name in CONFIGS],
)
def test_a_job_killed_at_random_moments_resumes_to_the_same_draws(name, start, tmp_path):
    config, rng = tmp_path / "job.toml", np.random.default_rng(0)
    config.write_text(
        CONFIGS[name].read_text() + "warmup = 40\ndraws = " + ("120000" if "bi" in name else "800")
    )
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        process = start(config)
        wait_for(process, tmp_path, saves(tmp_path) + rng.integers(2, 12))
        time.sleep(rng.uniform(0, 0.02))
        process.send_signal(number)
        log = finish(process, -signal.SIGKILL if number == signal.SIGKILL else 143)
        assert number == signal.SIGKILL or "Run again to resume" in log
    log = finish(start(config), 0, 3)
    assert "Resuming at sweep" in log and "\x1b" not in log and not saves(tmp_path)
    job = read_config(config)
    xr.testing.assert_identical(
        jb.load(tmp_path / "out/fit.nc").idata, job.model.fit(job.table, **job.settings).idata
    )


def test_four_devices_take_over_from_one_and_agree_with_it(survival, start, tmp_path):
    config, alone = survival
    process = start(config)
    wait_for(process, tmp_path, 20)
    process.kill()
    finish(start(config, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu"), 0)
    fit = jb.load(tmp_path / "out/fit.nc")
    assert len(fit.run.devices) == 4
    xr.testing.assert_identical(fit.idata, alone.idata)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(process):
    connections = psutil.Process(process.pid).net_connections()
    return [
        (each.laddr.ip.removeprefix("::ffff:"), each.laddr.port)
        for each in connections
        if each.status == "LISTEN"
    ]


def test_two_hosts_agree_with_one_and_resume_after_losing_a_process(survival, start, tmp_path):
    config, alone = survival

    def pair():
        port = free_port()
        options = (
            "--distributed",
            "--coordinator",
            f"127.0.0.1:{port}",
            "--processes",
            2,
            "--process",
        )
        return port, start(config, *options, 0), start(config, *options, 1, out="unused")

    port, first, second = pair()
    wait_for(first, tmp_path, 70)
    assert listening(first) == [("127.0.0.1", port)] and not listening(second)
    second.kill()
    first.communicate(timeout=4 * hosts.HEARTBEAT_SECONDS)
    assert first.returncode != 0

    _, first, second = pair()
    assert "Resuming" in finish(first, 0) and "Report" not in finish(second, 0)
    assert len(json.loads((tmp_path / "out/run.json").read_text())["run"]["devices"]) == 2
    assert not (tmp_path / "unused").exists()
    xr.testing.assert_identical(jb.load(tmp_path / "out/fit.nc").idata, alone.idata)


def test_a_process_that_ends_neither_aborts_the_other_nor_leaves_it_waiting():
    script = f"""
import sys, time
import jaxbayes as jb
from jaxbayes.run import hosts
hosts.HEARTBEAT_SECONDS = 4
team = jb.join_cluster("127.0.0.1:{free_port()}", 2, int(sys.argv[1]))
team.votes(0)
if team.number == 0:
    time.sleep(1.5 * hosts.HEARTBEAT_SECONDS)
    print("saved", flush=True)
    team.votes(0)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    first, second = (subprocess.Popen([sys.executable, "-c", script, own], **pipes) for own in "01")
    log = finish(first, 1)
    assert "saved" in log and "Process 1 has ended" in log
    finish(second, 0)


def test_a_clusters_own_address_is_the_only_one_listened_on(monkeypatch):
    from jax._src.clusters import ClusterEnv

    calls = []
    monkeypatch.setattr(
        ClusterEnv, "auto_detect_unset_distributed_params", lambda *_: ("127.0.0.1:7000", 2, 1, [0])
    )
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *given, **named: calls.append((given, named))
    )
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(hosts, "joined_hosts", lambda: None)
    jb.join_cluster()
    [(given, named)] = calls
    assert given == ("127.0.0.1:7000", 2, 1, [0]) and named["coordinator_bind_address"] == given[0]
    for arguments in (("127.0.0.1:7000", 2), ("7000", 2, 0), ("127.0.0.1:7000", 2, 2)):
        with pytest.raises(jb.InputError):
            jb.join_cluster(*arguments)
    assert len(calls) == 1

    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:7000")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    for nodes, cards in (("1", [0]), ("2", None)):
        monkeypatch.setenv("SLURM_STEP_NUM_NODES", nodes)
        jb.join_cluster()
        given, named = calls[-1]
        assert given[3] == cards and named["coordinator_bind_address"] == "127.0.0.2:7000"

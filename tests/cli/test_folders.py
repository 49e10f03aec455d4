"""Nothing is lost: what a job and each command may replace, and who holds a folder."""

import json
import os
import uuid
from pathlib import Path

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from typer.testing import CliRunner

import jaxbayes as jb
from jaxbayes.cli import main as cli
from jaxbayes.cli import output as results
from jaxbayes.cli.ownership import own_files
from jaxbayes.data import storage
from jaxbayes.run.holding import LOCK
from jaxbayes.run.schedule import Schedule

GRAPH = jb.GaussianGraph()
JOB = 'data.path = "table.csv"\nmodel.name = "GaussianGraph"\nrun = { seed = 1, draws = 400 }\n'
VARIANTS = "[variants.{}]\n[variants.{}]\nt = 1\n".format
TABLES = "summary", "checks", "edges", "communities", "centrality", "items"
RESULTS = {"fit.nc", "report.html", "run.json", *(f"{name}.csv" for name in TABLES)}
OUT = Path("out")


class Killed(BaseException):
    """Stands for SIGKILL: nothing in the product handles it."""


class StoreError(Exception):
    """Like the errors of botocore and of gcsfs, this is no OSError."""


def raising(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


@pytest.fixture(scope="module")
def table():
    return GRAPH.simulate(100, 4, seed=1).table


@pytest.fixture(scope="module")
def small_fit(table):
    return GRAPH.fit(table, seed=1, draws=400)


@pytest.fixture
def command(command, table, monkeypatch):
    # Plots would take most of these tests' time.
    monkeypatch.setattr(jb.Fit, "to_html", lambda fit: '<p id="verdict" class="verdict">')
    table.to_csv("table.csv", index=False)
    Path("job.toml").write_text(JOB)
    return command


@pytest.fixture
def job(command):
    def run(*options, config=JOB, out=OUT, code=0):
        Path("job.toml").write_text(config)
        return command("fit", "job.toml", "--out", out, *options, code=code)

    return run


@pytest.fixture
def bucket():
    return storage.located(f"memory://{uuid.uuid4().hex}/out")


def contents(folder=OUT):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {"/".join(path.parts[len(folder.parts) :]): path.read_bytes() for path in paths}


def plant(planted):
    for name, content in planted.items():
        storage.write_bytes(OUT / name, content)
    return planted


def meanwhile(monkeypatch, action):
    """Act once, while the next run samples."""
    keep = Schedule.keep

    def interrupted(*arguments):
        monkeypatch.setattr(Schedule, "keep", keep)
        keep(*arguments)
        action()

    monkeypatch.setattr(Schedule, "keep", interrupted)


@pytest.mark.parametrize(
    "name",
    [
        *("summary.csv", "items.csv", "fit.nc", "report.html", "run.json"),
        *("checkpoint", "checkpoint/state-000001.npz", "checkpoint/draws-000002.npz"),
    ],
)
def test_a_users_file_in_the_way_is_refused_before_sampling(job, name, monkeypatch):
    monkeypatch.setattr(Schedule, "keep", raising(Killed))
    theirs = plant({name: b'{"mine": 1}'})
    for options in ((), ("--force",)):
        assert Path(name).name in job(*options, code=2)
        assert contents() == theirs


def test_a_users_other_files_stay_through_every_run(job):
    theirs = plant(dict.fromkeys(("notes.csv", "checkpoint/weights.pt", "a/summary.csv"), b"mine"))
    job()
    assert "--force" in job(code=2)
    theirs |= plant({"checkpoint/state-000001.npz": b"mine"})
    job("--force", "--no-checkpoint")
    assert contents().keys() == RESULTS | theirs.keys() and theirs.items() <= contents().items()


def test_a_result_that_the_user_has_edited_is_theirs(job):
    job()
    plant({"edges.csv": contents()["edges.csv"] + b"my remark"})
    before = contents()
    assert "'edges.csv'" in job("--force", code=2)
    assert contents() == before


def test_an_input_is_spared_even_if_a_job_wrote_it(job):
    job()
    before = contents()
    again = JOB.replace("table.csv", "out/../out/summary.csv")
    assert "'summary.csv'" in job("--force", config=again, code=2)
    assert "'edges.csv'" in job("--force", "--data", OUT / "edges.csv", code=2)
    assert contents() == before


def test_a_file_that_appears_during_the_run_is_spared_and_the_run_is_not_lost(job, monkeypatch):
    meanwhile(monkeypatch, lambda: plant({"items.csv": b"mine"}))
    assert "'items.csv'" in job(code=2)
    assert contents()["items.csv"] == b"mine"
    (OUT / "items.csv").unlink()
    assert "Resuming" in job()


def test_stale_results_go_and_other_jobs_folders_stay(job):
    job(config=JOB + VARIANTS("a", "b"))
    job(out=OUT / "apart")
    theirs = plant({"a/notes.txt": b"mine"}).keys() | {f"apart/{name}" for name in RESULTS}
    job("--force", config=JOB + VARIANTS("b", "c"))
    variants = {f"{variant}/{name}" for variant in "bc" for name in RESULTS}
    assert contents().keys() == theirs | variants | {"comparison.csv"}
    job("--force")
    assert contents().keys() == theirs | RESULTS and not (OUT / "b").exists()


def test_a_record_cannot_claim_files_outside_its_folder(job):
    job()
    record = json.loads(contents()["run.json"])
    Path("other.csv").write_bytes(contents()["edges.csv"])
    record["files"]["../other.csv"] = record["files"]["edges.csv"]
    plant({"run.json": json.dumps(record).encode()})
    assert own_files(OUT, [""]).keys() == RESULTS


@pytest.mark.parametrize("former", [JOB, JOB + VARIANTS("a", "b")], ids=["one", "variants"])
def test_folders_of_releases_that_listed_no_files_are_replaced(job, former):
    job(config=former)
    for path in OUT.rglob("run.json"):
        record = json.loads(path.read_bytes())
        kept = record.keys() - {"files", "variant", "comparison"}
        path.write_text(json.dumps({key: record[key] for key in kept}))
    theirs = plant({"features.csv": b"patient,gene\n", "a/cycles.csv": b"subject,length\n"})
    assert "--force" in job(code=2)
    job("--force")
    assert contents().keys() == RESULTS | theirs.keys()


def test_a_job_killed_while_it_writes_knows_its_files_again(job, monkeypatch):
    job(config=JOB + VARIANTS("a", "b"))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(jb.Fit, "to_html", raising(Killed))
        job("--force")
    plant({".report.html.123.partial": b"half", "checkpoint/.state-000009.npz.1.partial": b""})
    assert "Resuming" in job()
    assert {path.name for path in OUT.iterdir()} == RESULTS


def test_a_full_disk_keeps_the_former_results_and_the_checkpoint(job, full_disk, monkeypatch):
    job()
    before, write = contents(), results.OutputFolder.write

    def cramped(*arguments):
        with full_disk(10_000):
            write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(results.OutputFolder, "write", cramped)
        message = job("--force", code=1)
    assert "fit.nc: File too large" in message and "checkpoint is kept" in message
    assert before.items() <= contents().items()
    assert "Resuming" in job()


@pytest.mark.parametrize(
    ("arguments", "read"),
    [
        ("init GaussianGraph table.csv --out", ["table.csv"]),
        ("simulate job.toml --out", ["table.csv"]),
        ("simulate job.toml --out new.csv --truth", ["job.toml", "new.csv"]),
        ("predict fit.nc table.csv --out", ["table.csv", "link.csv", "fit.nc"]),
        ("predict fit.nc rows.csv --features table.csv --out", ["table.csv"]),
        ("report fit.nc --config job.toml --out", ["fit.nc", "job.toml", "table.csv"]),
    ],
)
def test_no_command_replaces_its_input_even_by_force(command, small_fit, arguments, read):
    small_fit.save("fit.nc")
    os.link("table.csv", "link.csv")
    before = contents(Path())
    for name in read:
        message = command(*arguments.split(), Path(name).absolute(), "--force", code=2)
        assert "is an input" in message or "two outputs" in message
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("arguments", "room"),
    [
        ("init GaussianGraph table.csv --out old.toml", 100),
        ("predict fit.nc table.csv --item q1 --out old.csv", 100),
        ("simulate job.toml --out old.parquet", 100),
        ("simulate tiny.toml --out new.csv --truth old.nc", 4000),
    ],
)
def test_every_command_reports_a_full_disk(command, small_fit, full_disk, arguments, room):
    small_fit.save("fit.nc")
    Path("tiny.toml").write_text(JOB.replace('path = "table.csv"', "simulate.rows = 5"))
    (old := Path(arguments.split()[-1])).write_text("earlier")
    with full_disk(room):
        message = command(*arguments.split(), "--force", code=1)
    assert f"Cannot write {old}" in message and old.read_text() == "earlier"


def test_a_checkpoint_spares_the_users_files_in_its_folder(table, tmp_path):
    np.savez(theirs := tmp_path / "draws-000001.npz", mine=np.ones(3))
    before = contents(tmp_path)
    with pytest.raises(jb.InputError, match=r"draws-000001.npz', which jaxbayes did not write"):
        GRAPH.fit(table, checkpoint=tmp_path)
    assert contents(tmp_path) == before
    theirs.rename(tmp_path / "draws.npz")
    GRAPH.fit(table, seed=1, draws=400, checkpoint=tmp_path)
    assert contents(tmp_path)["draws.npz"] == before[theirs.name]


@pytest.mark.parametrize("remote", [False, True])
def test_one_job_holds_a_folder_and_its_checkpoint(job, table, bucket, remote, monkeypatch):
    out, refusals = bucket if remote else OUT, []

    def intrude():
        refusals.append(job("--force", "--no-checkpoint", out=out, code=2))
        for fit in (GRAPH.fit, lambda table, **more: jb.fit_many({"a": GRAPH}, table, **more)):
            with pytest.raises(jb.InputError) as caught:
                fit(table, checkpoint=out / "checkpoint")
            refusals.append(str(caught.value))

    meanwhile(monkeypatch, intrude)
    job(out=out)
    assert ["Another job is using" in each for each in refusals] == [True] * 3
    assert contents(out).keys() == RESULTS


@pytest.mark.parametrize("options", [(), ("--no-checkpoint",)])
def test_in_an_object_store_a_job_elsewhere_takes_over(job, bucket, options, monkeypatch):
    marks = [bucket / LOCK, bucket / "checkpoint" / LOCK]
    meanwhile(monkeypatch, lambda: [mark.write_bytes(b"another's") for mark in marks])
    assert "has taken over" in job(*options, out=bucket, code=2)
    assert not storage.exists(bucket / "fit.nc") and marks[0].read_bytes() == b"another's"
    # That job was killed in its turn.
    job(out=bucket)
    assert contents(bucket).keys() == RESULTS


def test_a_refused_job_leaves_no_folder(job):
    job(config=JOB + "model.columns = ['q1', 'absent']", code=2)
    assert not OUT.exists()


@pytest.mark.parametrize("call", ["put_file", "ls", "info", "_open", "rm_file"])
def test_a_stores_own_errors_end_a_job_with_a_message(job, bucket, call, monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, call, raising(StoreError("token expired")))
    result = CliRunner().invoke(cli.app, ["fit", "job.toml", "--out", str(bucket)])
    assert result.exit_code in (1, 2) and "StoreError: token expired" in result.stderr


def test_a_stores_own_errors_are_explained_in_python(small_fit, table, bucket, monkeypatch):
    small_fit.save(bucket / "fit.nc")
    for call in ("put_file", "_open"):
        monkeypatch.setattr(MemoryFileSystem, call, raising(StoreError("token expired")))
    with pytest.raises(OSError, match=r"Cannot write memory://.*token expired.*is intact"):
        small_fit.save(bucket / "fit.nc")
    with pytest.raises(jb.InputError, match=r"Cannot open memory://.*token expired"):
        jb.load(bucket / "fit.nc")
    with pytest.raises(jb.InputError, match=r"Cannot use the folder.*token expired"):
        GRAPH.fit(table, checkpoint=bucket)

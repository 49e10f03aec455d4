"""The `jaxbayes-bench` command. Heavy imports wait until a command runs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxbayes.cli.main import plain_messages
from jaxbayes.errors import require_between, require_known
from jaxbayes_bench import records
from jaxbayes_bench.results import Record, Result

if TYPE_CHECKING:
    import pandas as pd

    from jaxbayes.run.settings import SettingKeywords

app = typer.Typer(
    help="Time jaxbayes beside its peers, on simulated tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Output = Annotated[Path | None, typer.Option("--json", help="Write all figures to this file.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the tables and the chains.")]
Workloads = Annotated[
    list[str] | None,
    typer.Argument(help="Names such as copula, logit, skiptrack, survival or var."),
]
Sizes = Annotated[list[str] | None, typer.Option(help="Such as 2080x105. Repeat for more.")]
Only = Annotated[list[str] | None, typer.Option(help="Only this one. Repeat for more.")]
Peers = Annotated[bool, typer.Option(help="Run the peers that are installed.")]


@app.command()
def run(
    workloads: Workloads = None,
    size: Sizes = None,
    chains: Annotated[list[int] | None, typer.Option(min=1, help="Repeat for more.")] = None,
    draws: Annotated[int | None, typer.Option(min=8, help="By default, the workload's.")] = None,
    cores: Annotated[int | None, typer.Option(help="Keep every sampler to so many cores.")] = None,
    sampler: Annotated[str, typer.Option(help="Which of our samplers to time.")] = "auto",
    data: Annotated[Path | None, typer.Option(help="A table with the workload's columns.")] = None,
    blocks: Annotated[bool, typer.Option(help="Time each block of the sweep.")] = True,
    peers: Peers = True,
    quick: Annotated[bool, typer.Option(help="One short fit of each family, alone.")] = False,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Time each kernel and its blocks over sizes and numbers of chains. By default, all."""
    from jaxbayes_bench import machine, suite

    def results() -> Iterable[Result]:
        for case in cases:
            shared: SettingKeywords = {"draws": draws or case.workload.draws, "sampler": sampler}
            runs = [shared | {"chains": count} for count in chains or (None,)]
            own = [replace(case, data=data)]
            yield from suite.race(own, runs, blocks and not quick, peers and not quick)

    with plain_messages(), machine.on_cores(cores):
        cases = suite.cases(workloads, suite.QUICK if quick else suite.TIMED, size, seed)
        record = _collect(results(), output)
    typer.echo(suite.tabulate(record["results"]).to_string(index=False))


@app.command()
def waits(
    workloads: Workloads = None,
    size: Sizes = None,
    peers: Peers = True,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Time whole processes and every output. By default, on tables unlike the studies'."""
    from jaxbayes_bench import suite
    from jaxbayes_bench.scoreboard import tables
    from jaxbayes_bench.waits import measure_waits

    with plain_messages():
        cases = suite.cases(workloads, suite.UNTUNED, size, seed)
        results = _collect((measure_waits(case, peers) for case in cases), output)["results"]
    for table in (tables.waits, tables.commands, tables.outputs):
        typer.echo(table(results).to_string(index=False))


@app.command()
def scoreboard(
    sections: Annotated[
        list[str] | None,
        typer.Argument(help="speed, waits, largest, growth, cores or steps. By default, all."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder of the page.")] = Path("docs/scoreboard"),
    workload: Only = None,
    measure: Annotated[bool, typer.Option(help="Or only draw the page again.")] = True,
) -> None:
    """Measure the scoreboard, or some sections of it again, and write its page."""
    from jaxbayes_bench.scoreboard.page import write_page
    from jaxbayes_bench.scoreboard.update import RESULTS, update

    with plain_messages():
        record = (
            update(out, sections or (), workload or ()) if measure else records.read(out / RESULTS)
        )
        typer.echo(f"Wrote {write_page(record, out)}")


@app.command()
def card(
    sections: Annotated[
        list[str] | None, typer.Argument(help="sweeps, margins or crossover. By default, all.")
    ] = None,
    workload: Only = None,
    output: Output = None,
) -> None:
    """Measure a GPU: its sweeps, its margins, and the sizes at which it beats the CPU."""
    from jaxbayes_bench.card import tables
    from jaxbayes_bench.card.sections import SECTIONS
    from jaxbayes_bench.card.turns import in_turns
    from jaxbayes_bench.suite import WORKLOADS

    with plain_messages():
        chosen = [require_known(name, WORKLOADS, "workload") for name in workload or WORKLOADS]
        names = [require_known(name, SECTIONS, "section") for name in sections or SECTIONS]
        results = (
            result | {"section": name}
            for name in names
            for result in in_turns(list(SECTIONS[name](chosen)))
        )
        record = _collect(results, output)
        record["results"] = tables.compared(record["results"])
        records.write(record, output)
    for table in tables.tabulate(record["results"]):
        typer.echo(table.to_string(index=False))


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="Earlier results.")],
    after: Annotated[Path, typer.Argument(help="Later ones.")],
    tolerance: Annotated[float, typer.Option(help="The factor that is taken for noise.")] = 1.3,
) -> None:
    """List our figures that got worse between two files of results. Exits with 1 if any did."""
    from jaxbayes_bench import changes

    with plain_messages():
        require_between("--tolerance", tolerance, 1, 1e6)
        old, new = records.read(before), records.read(after)
        table = changes.compare(old, new, tolerance)
    if old["hardware"] != new["hardware"]:
        typer.echo("Warning: the files are from different hardware.", err=True)
    worse = table[table.pop("regressed")]
    typer.echo(f"{len(worse)} of {len(table)} figures are worse by over {tolerance:g} times.")
    if len(worse):
        typer.echo(worse.to_string(index=False, float_format="{:.3g}".format))
        raise typer.Exit(1)


@app.command()
def coverage(
    replicates: Annotated[int, typer.Option(min=1, help="Simulated surveys a setting.")] = 100,
    t: Annotated[list[float] | None, typer.Option(help="By default 1e-1, 1e-3 and 1e-5.")] = None,
    kappa: Annotated[float | None, typer.Option(help="By default learned; the study's 1.")] = None,
    clusters: Annotated[int | None, typer.Option(help="Compare this many uneven clusters.")] = None,
    items: Annotated[int, typer.Option(min=2, help="The items, with --clusters.")] = 6,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Count how often the copula graph's 95% intervals hold the truth."""
    from jaxbayes_bench.graph.coverage import cluster_experiment, experiment

    with plain_messages():
        if clusters is None:
            table = experiment(t or [1e-1, 1e-3, 1e-5], kappa, replicates, seed)
        else:
            table = cluster_experiment(clusters, items, kappa, replicates, seed)
        _show(table, {"kappa": kappa, "replicates": replicates}, output)


@app.command()
def selection(
    replicates: Annotated[int, typer.Option(min=1, help="Data sets for each design.")] = 100,
    inclusion: Annotated[
        list[float] | None, typer.Option(help="θ, or 0 to learn it. By default 0.01, 0.1, 0.5, 0.")
    ] = None,
    features: Annotated[Path | None, typer.Option(help="A table of real features.")] = None,
    max_draws: Annotated[int, typer.Option(help="Where each fit gives up.")] = 50_000,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Count how often each rule selects the features that truly affect survival."""
    from jaxbayes_bench.survival.selection import experiment

    with plain_messages():
        table = experiment(inclusion or [0.01, 0.1, 0.5, 0], features, replicates, seed, max_draws)
        _show(table, {"replicates": replicates, "max_draws": max_draws}, output)


@app.command()
def backtest(
    config: Annotated[Path, typer.Argument(help="The config of a HierarchicalVAR.")],
    data: Annotated[Path | None, typer.Option(help="A table in place of the config's.")] = None,
    holdout: Annotated[int, typer.Option(help="Entries to hold out of each diary.")] = 5,
    output: Output = None,
) -> None:
    """Score a VAR's forecasts beside each person's least squares and, with scikit-learn, net."""
    from jaxbayes_bench.var.backtest import experiment

    with plain_messages():
        _show(experiment(config, data, holdout), {"holdout": holdout}, output)


def _collect(results: Iterable[Result], output: Path | None) -> Record:
    record = records.collect(results, output)
    typer.echo("{cpu}, {cores} cores in use, devices: {devices}".format(**record["hardware"]))
    return record


def _show(table: "pd.DataFrame", settings: dict[str, float | None], output: Path | None) -> None:
    from jaxbayes_bench.machine import blank_record

    records.write({**blank_record(), **settings, "results": table.to_dict("records")}, output)
    formats = {"t": "{:g}".format}
    typer.echo(table.to_string(index=False, formatters=formats, float_format="{:.3f}".format))

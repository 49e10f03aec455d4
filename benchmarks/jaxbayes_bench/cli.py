"""The `jaxbayes-bench` command. Heavy imports wait until a command runs."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbayes.cli import plain_messages
from jaxbayes.errors import require_known
from jaxbayes.files import replacing

app = typer.Typer(
    help="Time jaxbayes beside its peers, on simulated tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Output = Annotated[Path | None, typer.Option("--json", help="Write all figures to this file.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the tables and the chains.")]


@app.command()
def run(
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            help="copula, gaussian, logit, probit, cloglog, bivariate, separated, skiptrack, "
            "poisson, app, survival, genome, var, var-means, var-gaps."
        ),
    ] = None,
    size: Annotated[
        list[str] | None, typer.Option(help="Such as 2080x105. Repeat for more.")
    ] = None,
    chains: Annotated[list[int] | None, typer.Option(min=1, help="Repeat for more.")] = None,
    draws: Annotated[int | None, typer.Option(min=8, help="By default, the workload's.")] = None,
    cores: Annotated[
        int | None, typer.Option(help="Keep every sampler to this many cores.")
    ] = None,
    sampler: Annotated[str, typer.Option(help="Which of our samplers to time.")] = "auto",
    data: Annotated[Path | None, typer.Option(help="A table with the workload's columns.")] = None,
    blocks: Annotated[bool, typer.Option(help="Time each block of the sweep.")] = True,
    peers: Annotated[bool, typer.Option(help="Run the peers that are installed.")] = True,
    quick: Annotated[bool, typer.Option(help="One short fit of each family, alone.")] = False,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Time each kernel and its blocks over sizes and numbers of chains. By default, all."""
    from jaxbayes_bench import machine, suite
    from jaxbayes_bench.workload import Case

    with plain_messages():
        known = suite.WORKLOADS
        names = workloads or (suite.QUICK if quick else known)
        chosen = [known[require_known(name, known, "workload")] for name in names]
        cases = [
            Case(workload, each, seed, data)
            for workload in chosen
            for each in [suite.parse_size(text, workload) for text in size or ()]
            or workload.sizes[: 1 if quick else None]
        ]
        if cores is not None:
            machine.restrict_cores(cores)
        record: dict[str, Any] = machine.in_fresh_process(machine.describe_machine) | {
            "results": []
        }
        counts: list[Any] = chains or [None]
        for case in cases:
            shared = {
                "draws": draws or (suite.QUICK_DRAWS if quick else case.workload.draws),
                "sampler": sampler,
            }
            runs = [shared | {"chains": count} for count in counts]
            for result in suite.run_case(case, runs, blocks and not quick, peers and not quick):
                typer.echo("Measured {workload} {size}: {sampler}".format(**result), err=True)
                record["results"].append(result)
                _write(record, output)
    typer.echo("{cpu}, {cores} cores in use, devices: {devices}".format(**record["hardware"]))
    typer.echo(suite.tabulate(record["results"]).to_string(index=False))


@app.command()
def coverage(
    replicates: Annotated[int, typer.Option(min=1, help="Simulated surveys for each t.")] = 100,
    t: Annotated[list[float] | None, typer.Option(help="By default 1e-1, 1e-3 and 1e-5.")] = None,
    kappa: Annotated[float, typer.Option(help="The prior scale of Ψ. The study had 1.")] = 1.0,
    seed: Seed = 1,
    output: Output = None,
) -> None:
    """Count how often the copula graph's 95% intervals hold the truth."""
    from jaxbayes_bench.graph.coverage import experiment

    with plain_messages():
        table = experiment(t or [1e-1, 1e-3, 1e-5], kappa, replicates, seed)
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


def _show(table: Any, settings: dict[str, Any], output: Path | None) -> None:
    from jaxbayes_bench.machine import describe_machine

    _write(describe_machine() | settings | {"results": table.to_dict("records")}, output)
    formats = {"t": "{:g}".format}
    typer.echo(table.to_string(index=False, formatters=formats, float_format="{:.3f}".format))


def _write(record: dict[str, Any], path: Path | None) -> None:
    if path is not None:
        with replacing(path) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

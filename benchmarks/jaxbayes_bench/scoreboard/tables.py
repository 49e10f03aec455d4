"""Results as tables of words and rounded figures. A missed target is in bold."""

from itertools import batched
from statistics import median

import pandas as pd

from jaxbayes_bench.effective import PEER_STICKS
from jaxbayes_bench.outputs import ALLOWED_SECONDS
from jaxbayes_bench.results import Result
from jaxbayes_bench.scoreboard.races import races
from jaxbayes_bench.waits import COLD_SHARE, WARM_SHARE

MOST_GROWTH, CORE_EFFICIENCY = 12, 0.85
ROWS = "rows", "people", "patients", "days"
SPEED_COLUMNS = [
    *("Workload", "Our ESS/s", "Best peer", "Its ESS/s"),
    *("Our margin", "Range", "Target", "Tables"),
]


def figure(value: float, missed: bool = False, unit: str = "") -> str:
    """Round to three digits, or to two below 10."""
    rounded = float(f"{value:.{2 if value < 10 else 3}g}")
    text = f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
    return f"**{text}{unit}**" if missed else text + unit


def case(result: Result) -> str:
    """Name a workload and its size."""
    sizes = (f"{int(size):,}" for size in result["size"].split("x"))
    return f"{result['workload']}, {' × '.join(sizes)}"


def speed(results: list[Result]) -> pd.DataFrame:
    """Set our ESS/s beside the best peer's."""
    rows = []
    for race in races(results):
        row = {"Workload": case(race.ours[0])}
        row["Our ESS/s"] = figure(median(each["ess_per_second"] for each in race.ours))
        row["Best peer"] = race.peer[0]["sampler"] if race.peer else "Not installed"
        if race.counted:
            by_ess = "ess" in race.peer[0]
            its = (each["ess_per_second" if by_ess else "ms_per_sweep"] for each in race.counted)
            row["Its ESS/s"] = figure(median(its), unit="" if by_ess else " ms a sweep")
            row["Our margin"] = figure(race.margin, race.margin < (race.target or 0), "×")
            row["Range"] = f"{figure(min(race.margins))} to {figure(max(race.margins))}"
        elif race.peer:
            row["Our margin"] = "**none counts**"
        row["Target"] = f"{race.target}×" if race.target else ""
        # Only the peer's own failure is no miss of ours.
        reasons = (
            f"{why} on {count}" if why == PEER_STICKS else f"**{why} on {count}**"
            for why, count in race.left_out.items()
        )
        row["Tables"] = "; ".join([f"{len(race.counted)} of {len(race.ours)}", *reasons])
        rows.append(row)
    return pd.DataFrame(rows, columns=SPEED_COLUMNS).fillna("")


def waits(results: list[Result]) -> pd.DataFrame:
    """Set whole processes beside NumPyro's."""
    rows = []
    for result in results:
        ours, peer = result["waits"], result.get("numpyro", {})
        row = {"Workload": _judged(result), "Peer": peer.get("sampler", "").partition(" ")[2]}
        for name, label, theirs in (("python", "Python", "python"), ("fit", "`fit`", "plotted")):
            cold, warm, limit = ours[name], ours[f"{name}, warm"], peer.get(theirs, float("inf"))
            row[f"{label}, cold"] = figure(cold, cold > COLD_SHARE * limit)
            row[f"{label}, warm"] = figure(warm, warm > WARM_SHARE * limit)
            both = (figure(peer[each]) for each in (theirs, f"{theirs}, warm") if each in peer)
            cell = f"over {peer['over']:.0f}" if "over" in peer else " / ".join(both)
            heading = "NumPyro with plots" if name == "fit" else "NumPyro"
            row[f"{heading}, cold / warm"] = cell or ("failed" if peer else "")
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def commands(results: list[Result]) -> pd.DataFrame:
    """List the seconds of the commands besides `fit`."""
    return pd.DataFrame(
        {"Workload": case(result)}
        | {f"`{name}`": figure(result["waits"][name]) for name in ("init", "predict", "report")}
        for result in results
    )


def outputs(results: list[Result]) -> pd.DataFrame:
    """Set each output's seconds beside those of sampling."""
    rows = []
    for result in results:
        seconds, own = result["seconds"], dict(result["outputs"])
        allowed = max(_sampling(seconds), ALLOWED_SECONDS)
        row = {"Workload": case(result), "Compile": figure(seconds["compile"])}
        row["Sampling"] = figure(_sampling(seconds))
        for name in ("summary", "save", "check", "predict", "report"):
            row[name.capitalize()] = _seconds(own.pop(name), allowed)
        slow = [name for name in own if own[name] > allowed] or [max(own, key=own.__getitem__)]
        named = (f"`{name}` {_seconds(own[name], allowed)}" for name in slow)
        row["Slowest other"] = ", ".join(named)
        rows.append(row)
    return pd.DataFrame(rows)


def largest(results: list[Result]) -> pd.DataFrame:
    """List the cost of converging."""
    return pd.DataFrame(
        {
            "Workload": _judged(result),
            "Whole fit s": figure(result["seconds"]["total"]),
            "Sweeps of a chain": f"{result['seconds']['sweeps']:,}",
            "Peak GB": figure(result["peak_mb"] / 1e3),
        }
        for result in results
    )


def growth_ratios(before: Result, after: Result) -> tuple[float, float]:
    """Give the growth in the time of a sweep of all chains, and in memory."""
    chains = after["run"]["chains"] / before["run"]["chains"]
    time = chains * after["ms_per_sweep"] / before["ms_per_sweep"]
    return time, after["added_mb"] / before["added_mb"]


def growth(results: list[Result]) -> pd.DataFrame:
    """Compare each case with one ten times as large."""
    rows = []
    for before, after in batched(results, 2):
        time, memory = growth_ratios(before, after)
        limited = before["grows"] in ROWS
        rows.append(
            {
                "From": case(before),
                "Ten times the": before["grows"],
                "ms a sweep": " to ".join(figure(each["ms_per_sweep"]) for each in (before, after)),
                "Time": figure(time, limited and time > MOST_GROWTH, "×"),
                "MB": " to ".join(figure(each["added_mb"]) for each in (before, after)),
                "Memory": figure(memory, limited and memory > MOST_GROWTH, "×"),
            }
        )
    return pd.DataFrame(rows)


def cores(results: list[Result]) -> pd.DataFrame:
    """Compare all cores with one."""
    rows = []
    for result in results:
        alone, together = _sampling(result["on_one_core"]), _sampling(result["seconds"])
        wanted = CORE_EFFICIENCY * min(result["cores"], result["run"]["chains"])
        gain = f"{alone / together:.2f}×"
        rows.append(
            {
                "Workload": case(result),
                "One core, s": figure(alone),
                f"{result['cores']} cores, s": figure(together),
                "Gain": f"**{gain}**" if alone / together < wanted else gain,
            }
        )
    return pd.DataFrame(rows)


def steps(results: list[Result]) -> pd.DataFrame:
    """List the rounds of loops in a sweep."""
    return pd.DataFrame(
        {
            "Workload": case(result),
            "Fixed rounds": figure(result["rounds"]["fixed"]),
            "Open rounds": figure(result["rounds"]["open"]),
            "Open rounds on a CPU": figure(result["cpu"]["open"]),
        }
        for result in results
    )


def _sampling(seconds: dict[str, float]) -> float:
    return seconds["warmup"] + seconds["sampling"]


def _seconds(value: float, allowed: float) -> str:
    return figure(max(round(value, 2), 0.01), value > allowed)


def _judged(result: Result) -> str:
    return case(result) + ("" if result["converged"] else " (**not converged**)")

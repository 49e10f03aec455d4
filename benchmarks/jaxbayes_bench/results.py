"""What is measured, as the files of results hold it."""

from typing import Any, TypedDict

# The mean, sd and ESS of each quantity, and of its distance from that mean.
type Moments = dict[str, dict[str, float]]


class Run(TypedDict, total=False):
    """The size of a run. Ours has every field of `RunInfo`."""

    sampler: str
    chains: int
    draws: int


class Result(TypedDict, total=False):
    """One sampler's figures on one table. Each command fills in those that it measures.

    Attributes:
        version: A peer's, or None if it is not installed.
        release: That of jaxbayes, if the figures were kept from an earlier record.
        grows: The dimension that is made ten times as large.
        furthest: The quantity on which a peer agrees least with us.
        outputs, waits: Seconds, by output and by command.
        numpyro: The peer's "sampler", with its waits, the limit that it ran "over" or why it
            "failed".
        rounds, cpu: The rounds of loops in a sweep, on an accelerator's path and on the CPU's.
        longest: The name, launches and microseconds of what kept a card busiest.
    """

    section: str
    workload: str
    size: str
    seed: int
    sampler: str
    version: str | None
    release: str
    grows: str
    place: str
    cores: int
    error: str

    run: Run
    converged: bool
    seconds: dict[str, float]
    on_one_core: dict[str, float]
    cold_seconds: float
    compile: float
    ms_per_sweep: float
    block_ms: dict[str, float]
    ess: float
    ess_per_second: float
    peak_mb: float
    added_mb: float
    device_peak_mb: float | None

    moments: Moments
    agreement: str
    largest_z: float
    z_limit: float
    furthest: str
    our_speedup: float
    our_ess_per_sweep: float

    outputs: dict[str, float]
    waits: dict[str, float]
    numpyro: dict[str, Any]
    rounds: dict[str, float]
    cpu: dict[str, float]
    launches: int
    busy_ms: float
    longest: list[tuple[str, int, int]]


class Record(TypedDict):
    """A file of results, with when and on what they were measured."""

    date: str
    hardware: dict[str, object]
    versions: dict[str, str]
    results: list[Result]


def without_moments(result: Result) -> Result:
    """Drop what agreement is judged by, which would dwarf the rest of a file."""
    kept = result.copy()
    kept.pop("moments", None)
    return kept

"""How far a run goes on once it has converged, so that its intervals hardly depend on the seed.

The Monte Carlo error of a 95% interval's end is about 2.7 / √(tail ESS) sds: 0.14 at the verdict's
400. Costs are reckoned from sizes and never from the clock, so a seed still fixes the draws.
"""

import math
from typing import NamedTuple, Self

from jaxbayes.run.job import Job
from jaxbayes.run.settings import Settings

# Over all chains: the draws that put an end within 0.01 sd, and what they may cost on one core.
STEADY_DRAWS, CHEAP_SECONDS = 120_000, 1.0
# For judging and summarising each recorded value.
VALUE_SECONDS = 1e-7
# Aiming past the ESS saves a further check.
OVERSHOOT, DRAWS_AN_ESS = 1.15, 4


class Steadying(NamedTuple):
    """A chain's sweeps that cost little, the tail ESS wanted at any cost, and the draws to hold."""

    cheap_sweeps: int = 0
    ess: float = 0
    capacity: int = 0

    @classmethod
    def of(cls, job: Job, settings: Settings, chains: int, batch: int, values: int) -> Self:
        """Plan for sweeps that record so many `values`. A job knows only its own sampler's cost."""
        if settings.sampler != "auto":
            return cls()
        affordable = CHEAP_SECONDS / (job.sweep_seconds + VALUE_SECONDS * values)
        cheap = int(min(affordable, STEADY_DRAWS / batch) / chains)
        capacity = max(cheap * batch, math.ceil(DRAWS_AN_ESS * job.steady_ess / chains))
        return cls(cheap, job.steady_ess, capacity)

    def sweeps(self, done: int, tail_ess: float) -> int:
        """Say how many sweeps are enough, given the least tail ESS of those done."""
        wanted = math.ceil(OVERSHOOT * done * self.ess / tail_ess) if tail_ess < self.ess else 0
        return max(self.cheap_sweeps, wanted)

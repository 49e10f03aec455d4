"""Models that are also written in NumPyro, whose samplers can then take the tuned one's place."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxbayes.data.tables import TableLike
from jaxbayes.models.base.specification import Problem
from jaxbayes.models.base.tabular import TableSpecification
from jaxbayes.run.program import host_device
from jaxbayes.run.settings import Settings
from jaxbayes_kernels import Kernel, Pilot

NUTS, DISCRETE = "nuts", "discrete-hmc-gibbs"

type NumPyroFunction = Callable[[PyTree], None]
type Start = Callable[[PRNGKeyArray, PyTree], dict[str, Array]]


class Definition(NamedTuple):
    """A NumPyro function of the data, and one of a key and the data that gives starting values."""

    model: NumPyroFunction
    start: Start | None = None


@dataclass(frozen=True, kw_only=True)
class NumPyroBacked(TableSpecification):
    """A model whose last sampler is NumPyro's."""

    @abstractmethod
    def _definition(self) -> Definition:
        """Import NumPyro only here: the tuned samplers should not wait for it."""

    @property
    def numpyro_model(self) -> NumPyroFunction:
        """The model as a NumPyro function of `numpyro_data(table)`."""
        return self._definition().model

    @property
    def numpyro_start(self) -> Start | None:
        """A function of a key and the data that starts each site, where that matters."""
        return self._definition().start

    def numpyro_data(self, table: TableLike) -> PyTree:
        """Check a table and turn it into the argument of `numpyro_model`."""
        return self.numpyro_problem(table).data

    def numpyro_problem(self, table: TableLike) -> Problem:
        """Prepare a table for NumPyro's sampler, in double precision on the host."""
        settings = Settings(sampler=self.samplers[-1], dtype="float64", devices=[host_device()])
        return self.prepare(table, settings)

    def sampler(
        self, tuned: Kernel | Pilot, sites: Iterable[str], settings: Settings, **options: bool
    ) -> Kernel | Pilot:
        """Give the tuned sampler or, if the settings ask for it, NumPyro's with these options."""
        if settings.sampler not in (NUTS, DISCRETE):
            return tuned
        from jaxbayes_kernels.numpyro_samplers import Sites, numpyro_kernel

        model, start = self._definition()
        return numpyro_kernel(
            model, Sites(tuple(sites)), warmup=settings.warmup, start=start, **options
        )

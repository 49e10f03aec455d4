"""All that sets one kind of regression apart from another, as one object."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Array
from numpy.random import Generator
from numpy.typing import ArrayLike

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import Design
from jaxbayes.data.formulas.priors import Prior
from jaxbayes.data.tables import Positions, Values
from jaxbayes.models.regression.data import Observations, Outcomes, Sample
from jaxbayes.parallel import BLOCK_VALUES, in_parallel
from jaxbayes.run import program
from jaxbayes.run.variables import Coords
from jaxbayes_kernels.regression import LIKELIHOODS, LogLikelihood

# One array for each linear predictor: its values as row × draw, or its coefficients as draw × term.
type ByPredictor = Sequence[Values]
type Drawn = tuple[list[np.ndarray], list[Values]]


class Wording(NamedTuple):
    """How a report speaks of a likelihood.

    Attributes:
        methods: A sentence, with the names of the model's arguments in braces.
        mean: What an outcome's expected value is called.
        average: What its average over some people is called.
        unit: That of a marginal effect, once it is multiplied by `scale`.
        caption: What to add under the forest plot.
    """

    title: str
    methods: str
    mean: str = "mean"
    average: str = "mean"
    unit: str = "the outcome's units"
    scale: float = 1
    caption: str = ""


@dataclass(frozen=True)
class Likelihood(ABC):
    """A distribution of outcomes given linear predictors. The defaults suit one outcome.

    The first formula gives a linear predictor for each outcome's mean, and any other one more.

    Attributes:
        name: The key of its log-likelihood among the kernels' `LIKELIHOODS`.
        outcomes: Their names.
        ratio: What the exponential of a coefficient is, if anything: "odds_ratio", say.
        dtype: The precision in which it evaluates the kernel's functions.
        of_events: Whether the means are risks, which have calibration and ROC plots.
        simulated_means: The mean of each linear predictor in a simulated table.
    """

    wording: ClassVar[Wording]
    of_events: ClassVar[bool] = False
    simulated_means: ClassVar[tuple[float, ...]] = (-1.0,)

    name: str
    outcomes: Sequence[str]
    ratio: str | None
    dtype: str = field(default="float64", kw_only=True)

    @abstractmethod
    def read(self, table: pd.DataFrame) -> Observations:
        """Check the outcomes, and code them for the kernel."""

    @abstractmethod
    def draw(self, rng: Generator, predictors: ByPredictor, people: ArrayLike) -> Drawn:
        """Draw the sum of each of `values` over a row's people, and give its mean for one person.

        Each is row × draw, and `people` is a number or row × 1.
        """

    @abstractmethod
    def dispersion(self, totals: Values, people: Values, mean: Values) -> Values | float:
        """Average the rows' squared Pearson residuals in each table, or give NaN to omit that."""

    @abstractmethod
    def null_log_likelihood(self, sample: Sample) -> float:
        """Maximise the likelihood without covariates."""

    def kinds(self) -> dict[str, Kind]:
        """Say what each column is that `read` reads."""
        return dict.fromkeys(self.outcomes, Kind.NUMBER)

    def cautions(self, sample: Sample) -> list[str]:
        """Refuse outcomes that cannot be fitted, and name effects that only the prior bounds."""
        return []

    def default_prior(self, sample: Sample) -> Prior:
        """Give the centre and scales of the coefficients' default prior."""
        return Prior()

    def values(self, outcomes: Outcomes) -> Values:
        """Give the outcomes as numbers to average, NaN if missing, and then any others to check."""
        return outcomes.astype(float)

    def further_checks(
        self, totals: Sequence[Values], people: Values, terms: Mapping[str, Values]
    ) -> dict[str, Values]:
        """Give more statistics of each table, from the row × table totals of `values`."""
        return {}

    def simulate(self, rng: Generator, predictors: ByPredictor) -> dict[str, np.ndarray]:
        """Draw the columns that `read` reads, each as row × 1."""
        return dict(zip(self.outcomes, self.draw(rng, predictors, 1)[0], strict=False))

    def fitted(self, predictors: ByPredictor, outcomes: Outcomes, density: Values) -> list[Values]:
        """Average each outcome's mean over draws. `density` is the log predictive density."""
        return [self.mean(each).mean(1) for each in predictors[: len(self.outcomes)]]

    def predicted(self) -> list[str]:
        """Name the quantities of `predict`."""
        return [self.wording.mean]

    def predict(self, predictors: ByPredictor) -> list[Values]:
        """Give each quantity that a prediction summarises."""
        return [self.mean(predictors[0])]

    def predictor_names(self) -> list[str]:
        """Name the linear predictors."""
        return list(self.outcomes)

    def axes(self, designs: Sequence[Design]) -> dict[str, Coords]:
        """Name the variable that holds each formula's coefficients, and label its axes."""
        return {"coef": {"term": designs[0].names}}

    def join(self, tables: Sequence[pd.DataFrame], keys: Sequence[str], axis: int) -> pd.DataFrame:
        """Make one table of those of several predictors or quantities. One needs no key."""
        return tables[0]

    def split_given(self, coef: Mapping[str, object]) -> list[object]:
        """Give each linear predictor its part of the `coef` that a user passed to `simulate`."""
        return [coef]

    # Shared by all likelihoods.

    @property
    def kernel(self) -> LogLikelihood:
        """The part that is pure JAX."""
        return LIKELIHOODS[self.name]

    def linear_predictors(
        self, matrices: Sequence[Values], coefficients: ByPredictor, rows: Positions | slice
    ) -> list[Values]:
        """Give each linear predictor as row × draw, for some rows."""
        pairs = zip(self.kernel.by_predictor(matrices), coefficients, strict=True)
        return [matrix[rows] @ draws.T for matrix, draws in pairs]

    def by_variable(self, stacked: Values, designs: Sequence[Design]) -> dict[str, Values]:
        """Divide a first axis over all the coefficients among the variables of `axes`."""
        named = {}
        for name, axes in self.axes(designs).items():
            shape = [len(labels) for labels in axes.values()]
            own, stacked = np.split(stacked, [np.prod(shape)])
            named[name] = own.reshape(*shape, *own.shape[1:])
        return named

    def log_density(self, predictors: ByPredictor, outcomes: Outcomes) -> Values:
        """Give the log-likelihood as observation × draw."""
        return self._on_host(_log_density, [*predictors, *outcomes[..., None]])[0]

    def mean(self, predictor: Values) -> Values:
        """Give an outcome's mean, from its linear predictor."""
        return self._on_host(_mean, [predictor])[0]

    def _on_host(
        self, function: Callable[..., list[Array]], arrays: Iterable[ArrayLike]
    ) -> list[Values]:
        """Apply `function(kernel, *arrays)` in flat pieces, whose one size is compiled once."""
        alike = np.broadcast_arrays(*arrays)
        shape, size = alike[0].shape, alike[0].size
        blocks = max(1, -(-size // BLOCK_VALUES))
        flat = np.empty((len(alike), blocks * BLOCK_VALUES), self.dtype)
        flat[:, size:] = 0
        for row, array in zip(flat, alike, strict=True):
            row[:size].reshape(shape)[...] = array
        evaluate = program.host_call(function, self.dtype, self.kernel)
        pieces = in_parallel(lambda block: evaluate(*block), np.hsplit(flat, blocks))
        joined = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, 1)
        return [each[:size].reshape(shape) for each in joined]


def _log_density(kernel: LogLikelihood, *arrays: Array) -> list[Array]:
    return [kernel.terms(arrays[: len(kernel.designs)], arrays[len(kernel.designs) :])]


def _mean(kernel: LogLikelihood, predictor: Array) -> list[Array]:
    return [kernel.inverse_link(predictor)]

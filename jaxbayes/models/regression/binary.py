"""The likelihoods of one binary outcome, and of two."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import xlogy

from jaxbayes.data import tables
from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import Design
from jaxbayes.data.tables import Flags, Values
from jaxbayes.errors import InputError, require_known
from jaxbayes.models.regression.data import Observations, Outcomes, Sample, read_counts, read_signs
from jaxbayes.models.regression.likelihood import ByPredictor, Drawn, Likelihood, Wording
from jaxbayes.models.regression.separation import separation_cautions
from jaxbayes.run.variables import Coords
from jaxbayes_kernels.regression import LogLikelihood

MEAN_TRIALS = 20
# Of the four cells, each that has an outcome, with the one that differs only in lacking it.
CONDITIONAL_PAIRS = (0, 2), (1, 3), (0, 1), (2, 3)
RISKS = "risk", "share", "percentage points", 100


@dataclass(frozen=True)
class Multinomial(Likelihood):
    """Binary outcomes, which put each person in one cell of their table.

    Attributes:
        cells: Cell × outcome signs, with the events first.
        counted_in: Column of `counted` × cell: whether that column counts the cell's people.
        event: The value that is the event, for all outcomes or for each by name.
        counted: The columns of counts, or none if a row is one person.
    """

    of_events = True
    cells: ClassVar[NDArray[np.int8]]
    counted_in: ClassVar[Flags]

    event: str | Mapping[str, str] | None
    counted: Sequence[str]

    @abstractmethod
    def _to_cells(self, *columns: Values) -> tuple[Sequence[Values], str]:
        """Count each cell's people from the `counted` columns, and say what those hold."""

    def kinds(self) -> dict[str, Kind]:
        counts = dict.fromkeys(self.counted, Kind.NUMBER)
        return counts or dict.fromkeys(self.outcomes, Kind.OUTCOME)

    def read(self, table: pd.DataFrame) -> Observations:
        if not self.counted:
            return self._read_people(table)
        columns = np.array([read_counts(table, name) for name in self.counted])
        counts, note = self._to_cells(*columns)
        signs = np.broadcast_to(self.cells[..., None], (*self.cells.shape, len(table)))
        gaps = dict(zip(self.counted, np.isnan(columns), strict=True))
        return Observations(signs, np.array(counts), gaps, [f"Each row counts {note}."])

    def cautions(self, sample: Sample) -> list[str]:
        return separation_cautions(sample, self.outcomes)

    def values(self, outcomes: Outcomes) -> Values:
        return np.where(outcomes == 0, np.nan, outcomes > 0)

    def draw(self, rng: Generator, predictors: ByPredictor, people: ArrayLike) -> Drawn:
        return self._draw(rng, predictors, people, self.values(self.cells.T) > 0)

    def simulate(self, rng: Generator, predictors: ByPredictor) -> dict[str, np.ndarray]:
        if not self.counted:
            return super().simulate(rng, predictors)
        people = rng.poisson(MEAN_TRIALS, predictors[0].shape)
        totals, _ = self._draw(rng, predictors, people, self.counted_in)
        return dict(zip(self.counted, totals, strict=True))

    def dispersion(self, totals: Values, people: Values, mean: Values) -> Values | float:
        if people.max() == 1:
            return np.nan
        risk = np.clip(mean, 1e-9, 1 - 1e-9)
        return ((totals - people * risk) ** 2 / (people * risk * (1 - risk))).mean(0)

    def null_log_likelihood(self, sample: Sample) -> float:
        """Use the EM algorithm, since a row that misses an outcome allows two cells."""
        counts = pd.Series(sample.weights).groupby(list(sample.outcomes)).sum()
        allows = (counts.index.to_frame().to_numpy()[:, None] * self.cells >= 0).all(2)
        shares = np.full(len(self.cells), 1 / len(self.cells))
        for _ in range(500):
            shares *= (counts.to_numpy() / (allows @ shares)) @ allows / counts.sum()
        return float(xlogy(counts, allows @ shares).sum())

    def _draw(
        self, rng: Generator, predictors: ByPredictor, people: ArrayLike, sets: Flags
    ) -> Drawn:
        """Draw how many people fall in each of some sets of cells, and give its chance."""
        chances = np.stack(self._on_host(self._chances, predictors), -1, dtype=float)
        counts = rng.multinomial(np.asarray(people, int), chances / chances.sum(-1, keepdims=True))
        return [counts @ cells for cells in sets], [chances @ cells for cells in sets]

    def _read_people(self, table: pd.DataFrame) -> Observations:
        """Read one person a row. A row is usable if it has any of the outcomes."""
        event = self.event
        events = event if isinstance(event, Mapping) else dict.fromkeys(self.outcomes, event)
        coded = [read_signs(table, name, events.get(name)) for name in self.outcomes]
        signs, notes = np.array([own for own, _ in coded]), [note for _, note in coded]
        gap = ~signs.any(0)
        if some := (~signs.all(0) & ~gap).sum():
            notes.append(f"{some:,} rows have only one of the outcomes, and inform that one alone.")
        counts = np.where(gap, np.nan, 1.0)
        return Observations(signs[None], counts[None], {" and ".join(self.outcomes): gap}, notes)

    @classmethod
    def _log_chances(cls, kernel: LogLikelihood, predictors: Sequence[Array]) -> Array:
        return kernel.terms(predictors, list(cls.cells.T[..., None].astype(predictors[0].dtype)))

    @classmethod
    def _chances(cls, kernel: LogLikelihood, *predictors: Array) -> list[Array]:
        return list(jnp.exp(cls._log_chances(kernel, predictors)))


class Binomial(Multinomial):
    """One binary outcome, or events among trials. Its `name` is that of its link."""

    cells = np.array([(1,), (-1,)], np.int8)
    counted_in = np.tri(2, dtype=bool)
    wording = Wording(
        "Binary regression",
        "The outcome was modelled by Bayesian binary regression with the {link} link ({formula}).",
        *RISKS,
    )

    def fitted(self, predictors: ByPredictor, outcomes: Outcomes, density: Values) -> list[Values]:
        return [np.where(outcomes[0] > 0, np.exp(density), -np.expm1(density))]

    def _to_cells(self, *columns: Values) -> tuple[Sequence[Values], str]:
        (events, trials), (had, tried) = self.counted, columns
        if (excess := had > tried).any():
            raise InputError(
                f"{events!r} is larger than {trials!r} in {tables.rows_named(excess)}."
            )
        return (had, tried - had), f"events ({events}) among trials ({trials})"


class Bivariate(Multinomial):
    """Two binary outcomes, with logistic margins and a linear model of their log odds ratio."""

    cells = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)], np.int8)
    counted_in = np.eye(4, dtype=bool)
    simulated_means = -1.0, -1.0, 1.0
    wording = Wording(
        "Bivariate logistic regression",
        "The two outcomes were modelled jointly by Bayesian bivariate logistic regression: a "
        "logistic regression for each ({formula}), and a linear model for the log odds ratio "
        "between them ({association}).",
        *RISKS,
        caption=" The association is the odds ratio between the two outcomes, where its own "
        "covariates are zero; its terms multiply that.",
    )

    def cautions(self, sample: Sample) -> list[str]:
        first, second = self.outcomes
        word = {1: "with", -1: "without"}
        return super().cautions(sample) + [
            f"Nobody is {word[cell[0]]} {first} and {word[cell[1]]} {second}. With that cell "
            f"empty, the size of the odds ratio between the outcomes depends on the prior."
            for cell in self.cells.tolist()
            if not np.equal(sample.outcomes.T, cell).all(1).any()
        ]

    def values(self, outcomes: Outcomes) -> Values:
        first, second = super().values(outcomes)
        return np.column_stack([first, second, first * second]).T

    def further_checks(
        self, totals: Sequence[Values], people: Values, terms: Mapping[str, Values]
    ) -> dict[str, Values]:
        figures = {"Share with both outcomes": totals[2].sum(0) / people.sum()}
        for term, values in terms.items():
            top = values >= max(np.quantile(values, 2 / 3), np.nextafter(values.min(), np.inf))
            if top.any():
                share = top @ totals[2] / (top @ people)
                figures[f"Share with both outcomes where {term} is high"] = share
        return figures

    def fitted(self, predictors: ByPredictor, outcomes: Outcomes, density: Values) -> list[Values]:
        return [(1 + np.tanh(each / 2).mean(1)) / 2 for each in predictors[:2]]

    def predicted(self) -> list[str]:
        first, second = self.outcomes
        return [
            *(first, second, "both", f"{first} only", f"{second} only", "neither"),
            *(f"{first} given {second}", f"{first} given no {second}"),
            *(f"{second} given {first}", f"{second} given no {first}", "odds_ratio"),
        ]

    def predict(self, predictors: ByPredictor) -> list[Values]:
        with np.errstate(over="ignore"):
            return [*self._on_host(self._risks, predictors), np.exp(predictors[2])]

    def predictor_names(self) -> list[str]:
        return [*self.outcomes, "association"]

    def axes(self, designs: Sequence[Design]) -> dict[str, Coords]:
        return {
            "coef": {"outcome": self.outcomes, "term": designs[0].names},
            "association_coef": {"association_term": designs[1].names},
        }

    def join(self, tables: Sequence[pd.DataFrame], keys: Sequence[str], axis: int) -> pd.DataFrame:
        return pd.concat(tables, axis=axis, keys=keys, names=None if axis else ["outcome"])

    def split_given(self, coef: Mapping[str, object]) -> list[object]:
        for key in coef:
            require_known(key, self.predictor_names(), "part of coef named")
        return [coef.get(key, {}) for key in self.predictor_names()]

    def _to_cells(self, *columns: Values) -> tuple[Sequence[Values], str]:
        meanings = "both outcomes", *(f"{name} only" for name in self.outcomes), "neither"
        pairs = zip(meanings, self.counted, strict=True)
        return columns, "people with " + ", ".join(f"{what} ({name})" for what, name in pairs)

    @classmethod
    def _risks(cls, kernel: LogLikelihood, *predictors: Array) -> list[Array]:
        logs = lax.optimization_barrier(cls._log_chances(kernel, predictors))
        cells = list(jnp.exp(logs))
        margins = [jnp.minimum(cells[0] + only, 1) for only in cells[1:3]]
        given = [1 / (1 + jnp.exp(logs[other] - logs[own])) for own, other in CONDITIONAL_PAIRS]
        return margins + cells + given

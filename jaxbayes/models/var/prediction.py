"""Forecasts that continue people's runs, under their own draws or under draws made for them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from jaxbayes.data import dates, tables
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing, require_between, require_count, warn_of
from jaxbayes.models.var import packing
from jaxbayes.models.var.data import Entries, Positions, read_entries
from jaxbayes.models.var.effects import side_by_side
from jaxbayes.models.var.scaling import Scaling, find_scaling
from jaxbayes.run import program
from jaxbayes_kernels import following
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.var.kernel import people_given
from jaxbayes_kernels.var.model import Population
from jaxbayes_kernels.var.packing import pack

if TYPE_CHECKING:
    from jaxbayes.models.var.fit import VarFit

DRAWS, PATHS = 500, 4
MOST_STEPS = 1000
# A known person's gaps are filled from at most this many rows before them.
LOOK_BACK = 20
# By whether people are known: those need only their latest rows.
PAGE_ROWS = {True: 6, False: 32}
# New people's sweeps for each draw: times the people fitted, and over the gaps' slowest rate.
SWEEPS_TIMES_PEOPLE, SWEEPS_TIMES_RATE = 600, 0.1
BLOCK_VALUES = 2**24
FIGURES = "mean", "sd", "median", "low", "high"


class History:
    """A table's entries under a fit's scales, with `beyond` empty rows after each run."""

    def __init__(self, fit: "VarFit", table: pd.DataFrame, beyond: int) -> None:
        reading = read_entries(fit.model, table, fit.facts["step"], beyond)
        self.fit, self.entries, self.cautions = fit, reading.entries, reading.cautions
        self.fitted_as = tables.find(pd.Series(self.entries.subjects), fit.subject_labels).astype(
            int
        )
        self.scaling: Scaling = find_scaling(fit.model, self.entries, fit.facts["scaling"])
        known = self.fitted_as >= 0
        self.scaling.people[:, known] = fit.idata["subjects"]["scaling"].to_numpy()[
            :, self.fitted_as[known]
        ]
        self.values = self.scaling.forward(self.entries)
        self.covariates = (
            packing.covariate_rows(fit.design, table, self.entries) - fit.facts["covariate_means"]
        )

    def forecast(self, origins: Positions, steps: Any, probs: Sequence[float]) -> Values:
        """Give figure × origin × step × series on the original scale. Each origin ends a run.

        `steps` is one number, or one for each origin; later steps hold no meaning. The figures are
        `FIGURES`, with a low and a high for each of `probs`.
        """
        entries, most = self.entries, int(np.max(steps))
        ahead = origins[:, None] + np.arange(1, most + 1)
        needed = np.arange(most) < np.reshape(steps, (-1, 1))
        if (unknown := (np.isnan(self.covariates[ahead]).any(2) & needed).any(1)).any():
            people = (entries.subjects[at] for at in np.unique(entries.person[origins[unknown]]))
            raise InputError(
                f"The forecast needs future covariates for {listing(people)}. "
                "Add a row for each future time, with the covariates filled in and the series "
                "empty."
            )
        shares = [0.5, *((1 + sign * prob) / 2 for prob in probs for sign in (-1, 1))]
        figures = np.empty((2 + len(shares), *ahead.shape, self.values.shape[1]))
        rng = np.random.default_rng(0)
        for chosen, shared, coef, mean, sources in self._starts(origins):
            root = np.linalg.cholesky(np.linalg.inv(shared.noise)).astype(np.float32)
            # Paths come in mirrored pairs, so their mean has no noise of its own.
            sources = np.repeat(sources[..., None], PATHS, -1)
            for step, rows in enumerate(ahead[chosen].T):
                noise = root[:, None] @ rng.standard_normal((*mean.shape, PATHS // 2), np.float32)
                effects = np.nan_to_num(self.covariates[rows]) @ shared.covariate_coef.mT
                apart = coef @ sources + effects[..., None] + np.concatenate([noise, -noise], -1)
                sources = np.concatenate([apart, sources], 2)[:, :, : coef.shape[-1]]
                paths = np.moveaxis(apart + mean[..., None], -1, 0).reshape(-1, *mean.shape[1:])
                paths = self.scaling.back(paths, entries.take(rows))
                quantiles = np.quantile(paths, shares, axis=0)
                figures[:, chosen, step] = paths.mean(0), paths.std(0), *quantiles
        return figures

    def _starts(self, origins: Positions) -> Iterator[tuple[Any, ...]]:
        """Yield batches of origins, with draws of the population, effects, means and sources."""
        fit, lags, person = self.fit, self.fit.model.lags, self.entries.person[origins]
        height = max(1, BLOCK_VALUES // (DRAWS * self.values.shape[1] ** 2 * lags))
        for known in (True, False):
            alike = np.flatnonzero((self.fitted_as[person] >= 0) == known)
            shared = _populations(fit, known) if len(alike) else None
            for start in range(0, len(alike), height):
                chosen = alike[start : start + height]
                yield chosen, shared, *self._draw_people(origins[chosen], shared, known)

    def _draw_people(self, origins: Positions, shared: Any, known: bool) -> tuple[Values, ...]:
        model, entries, lags = self.fit.model, self.entries, self.fit.model.lags
        people, owner = np.unique(entries.person[origins], return_inverse=True)
        rows = (
            self._latest_rows(origins) if known else np.flatnonzero(np.isin(entries.person, people))
        )
        numbered = entries.with_values(self.values)
        own, covariates = packing.split_runs(
            numbered.take(rows).with_present_people(), self.covariates[rows]
        )
        data, cells_of_rows = pack(
            own.values,
            own.person,
            own.place,
            covariates,
            lags,
            model.subject_means,
            model.kernel_priors,
            PAGE_ROWS[known],
        )
        ends = np.searchsorted(own.source, origins)
        offset, given = np.asarray(data.offset), None
        if known:
            chosen = np.ix_(_kept_draws(self.fit), self.fitted_as[people])
            coef = side_by_side(self.fit.subject_draws("subject_coef")[chosen])
            means = (
                self.fit.subject_draws("subject_mean")[chosen]
                if model.subject_means
                else 0 * coef[..., 0]
            )
            given = coef, means - offset
        if given and np.isfinite(own.values).all():
            latest = [np.roll(own.values - offset[own.person], lag, 0)[ends] for lag in range(lags)]
            coef, mean, sources = *given, np.hstack(latest)
        else:
            catching_up = 0 if known else SWEEPS_TIMES_PEOPLE / len(self.fit.subject_labels)
            sweeps = following.sweeps_a_draw(catching_up, _sweeps_for_gaps(shared, own))
            draw = program.host_call(people_given, "float32", lags, model.subject_means)
            cells, given = jax.tree.map(
                partial(packing.padded, axis=1), (np.array(cells_of_rows)[:, ends], given)
            )
            coef, mean, sources = draw(
                derive_key(0),
                shared,
                given,
                packing.with_padding(data),
                cells,
                sweeps,
            )
            coef, mean, sources = (
                coef[:, : len(people)],
                mean[:, : len(people)],
                sources[:, : len(ends)],
            )
        # Lags that reach back before a short run began are at the person's mean.
        within = (own.place[ends, None] >= np.arange(lags)).repeat(mean.shape[-1], 1)
        return (
            coef[:, owner],
            (mean + offset)[:, owner],
            (sources - np.tile(mean[:, owner], lags)) * within,
        )

    def _latest_rows(self, origins: Positions) -> Positions:
        """Go back from each origin to rows that are complete, before which nothing matters."""
        lags, place = self.fit.model.lags, self.entries.place
        complete = np.isfinite(self.values).all(1)
        anchored = np.all([np.roll(complete, lag) for lag in range(lags)], 0)
        anchor = np.maximum.accumulate(anchored * np.arange(len(place)))[origins] - lags + 1
        first = np.max([anchor, origins - place[origins], origins - lags - LOOK_BACK], 0)
        return np.concatenate(
            [np.arange(start, end + 1) for start, end in zip(first, origins, strict=True)]
        )


def predict(fit: "VarFit", table: pd.DataFrame, steps: int, prob: float) -> pd.DataFrame:
    """Continue each person's last run; see `VarFit.predict`."""
    require_count("steps", steps, 1, MOST_STEPS)
    require_between("prob", prob, 0, 1)
    history = History(fit, table, steps)
    warn_of(history.cautions)
    entries = history.entries
    origins = np.bincount(entries.person).cumsum() - 1 - steps
    figures = history.forecast(origins, steps, [prob]).reshape(len(FIGURES), -1)
    axes = {"subject": entries.subjects, "step": range(1, steps + 1), "series": fit.series}
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    time = entries.time[origins[:, None] + np.arange(1, steps + 1)].repeat(len(fit.series))
    return pd.DataFrame(
        {
            "time": dates.like(table[fit.model.time], time),
            **dict(zip(FIGURES, figures, strict=True)),
        },
        index,
    )


def _sweeps_for_gaps(shared: Any, entries: Entries) -> float:
    """Gaps are drawn a value at a time, which is slow in long ones of persistent, alike series.

    The slowest change to the longest gap is half a wave, smooth or alternating. Its rate is its
    precision over that of the single values.
    """
    rows = np.arange(len(entries.run))
    closed = np.isfinite(entries.values).all(1)
    before = np.maximum.accumulate(np.where(closed, rows, rows - entries.place - 1))
    if not (longest := (rows - before).max()):
        return 0
    noise, series = shared.noise.mean(0), entries.values.shape[1]
    weights = np.concatenate([np.eye(series), -shared.coef.mean(0)], 1).reshape(series, -1, series)
    single = np.einsum("ilr,ij,jlr->r", weights, noise, weights) ** -0.5
    turns = np.pi * np.array([[1], [longest]]) / (longest + 1) * np.arange(weights.shape[1])
    waves = np.einsum("wl,ilr->wir", np.exp(1j * turns), weights) * single
    return float(SWEEPS_TIMES_RATE / np.linalg.eigvalsh(waves.conj().mT @ noise @ waves).min())


def _kept_draws(fit: "VarFit") -> Positions:
    return np.arange(DRAWS) * len(fit.subject_draws("noise_cov")) // DRAWS


def _populations(fit: "VarFit", known: bool) -> Population:
    """Take draws of the population: for known people, those that were kept with theirs."""
    series = len(fit.series)
    pooled = np.arange(DRAWS) * fit.run.chains * fit.run.draws // DRAWS

    def draws(name: str, default: Any = None) -> Any:
        if known and name in fit.idata["subject_posterior"]:
            return fit.subject_draws(name)[_kept_draws(fit)]
        if name in fit.idata["posterior"]:
            return fit.draws(name)[pooled]
        return np.broadcast_to(default, (DRAWS, *default.shape))

    return Population._make(
        [
            side_by_side(draws("coef")),
            side_by_side(draws("coef_sd")),
            draws("covariate_coef", np.zeros((series, 0))),
            draws("mean", np.zeros(series)),
            *(
                np.linalg.inv(draws(name, np.eye(series)).astype(float))
                for name in ("noise_cov", "mean_cov", "initial_cov")
            ),
        ]
    )

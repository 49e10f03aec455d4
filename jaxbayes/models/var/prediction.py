"""Forecasts that continue people's runs, under their own draws or under draws made for them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxbayes.data import dates
from jaxbayes.data.tables import Positions, Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.var.data import Entries
from jaxbayes.models.var.effects import Floats, side_by_side
from jaxbayes.models.var.history import History, VarDraws, lagged, spaced
from jaxbayes.run import program
from jaxbayes_kernels import following
from jaxbayes_kernels.draws.keys import derive_key
from jaxbayes_kernels.shapes import bucket
from jaxbayes_kernels.var.kernel import people_given
from jaxbayes_kernels.var.model import Population, VarData
from jaxbayes_kernels.var.packing import pack

DRAWS, PATHS = 500, 4
# A known person's gaps are filled from at most this many rows before them.
LOOK_BACK = 20
# By whether people are known: those need only their latest rows.
PAGE_ROWS = {True: 6, False: 32}
# New people's sweeps for each draw: times the people fitted, and over the gaps' slowest rate.
SWEEPS_TIMES_PEOPLE, SWEEPS_TIMES_RATE = 600, 0.1
BLOCK_VALUES = 2**24
FEWEST_PLACES = 16
FIGURES = "mean", "sd", "median", "low", "high"


class Start(NamedTuple):
    """Draw × origin of people's effects, means, and latest values less those means."""

    coef: Floats
    mean: Floats
    latest: Floats


def predict(
    history: History, draws: VarDraws, steps: int, prob: float, times: pd.Series
) -> pd.DataFrame:
    """Continue each person's last run, with future times written as the table's `times` are."""
    entries, names = history.entries, history.model.names
    origins = np.bincount(entries.person).cumsum() - 1 - steps
    figures = forecast(history, draws, origins, steps, [prob]).reshape(len(FIGURES), -1)
    axes = {"subject": entries.subjects, "step": range(1, steps + 1), "series": names}
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    time = entries.time[origins[:, None] + np.arange(1, steps + 1)].repeat(len(names))
    columns = {"time": dates.like(times, time), **dict(zip(FIGURES, figures, strict=True))}
    return pd.DataFrame(columns, index)


def forecast(
    history: History,
    draws: VarDraws,
    origins: Positions,
    steps: int | Positions,
    probs: Sequence[float],
) -> Values:
    """Give figure × origin × step × series on the original scale. Each origin ends a run.

    `steps` is one number, or one for each origin; later steps hold no meaning. The figures are
    `FIGURES`, with a low and a high for each of `probs`.
    """
    entries, most = history.entries, int(np.max(steps))
    ahead = origins[:, None] + np.arange(1, most + 1)
    needed = np.arange(most) < np.reshape(steps, (-1, 1))
    if (unknown := (np.isnan(history.covariates[ahead]).any(2) & needed).any(1)).any():
        people = (entries.subjects[at] for at in np.unique(entries.person[origins[unknown]]))
        raise InputError(
            f"The forecast needs future covariates for {listing(people)}. Add a row for each "
            "future time, with the covariates filled in and the series empty."
        )
    shares = [0.5, *((1 + sign * prob) / 2 for prob in probs for sign in (-1, 1))]
    figures = np.empty((2 + len(shares), *ahead.shape, history.values.shape[1]))
    rng = np.random.default_rng(0)
    for chosen, shared, (coef, mean, latest) in _batches(history, draws, origins):
        root = np.linalg.cholesky(np.linalg.inv(shared.noise)).astype(np.float32)
        # Paths come in antithetic pairs, so their mean has no noise of its own.
        latest = np.repeat(latest[..., None], PATHS, -1)
        for step, rows in enumerate(ahead[chosen].T):
            noise = root[:, None] @ rng.standard_normal((*mean.shape, PATHS // 2), np.float32)
            effects = np.nan_to_num(history.covariates[rows]) @ shared.covariate_coef.mT
            deviation = coef @ latest + effects[..., None] + np.concatenate([noise, -noise], -1)
            latest = np.concatenate([deviation, latest], 2)[:, :, : coef.shape[-1]]
            paths = np.moveaxis(deviation + mean[..., None], -1, 0).reshape(-1, *mean.shape[1:])
            paths = history.scaling.back(paths, entries.take(rows))
            figures[:, chosen, step] = paths.mean(0), paths.std(0), *np.quantile(paths, shares, 0)
    return figures


def _batches(
    history: History, draws: VarDraws, origins: Positions
) -> Iterator[tuple[Positions, Population, Start]]:
    """Yield some of the origins at a time, of fitted people and then of new ones."""
    height = max(1, BLOCK_VALUES // (DRAWS * history.values.shape[1] ** 2 * history.model.lags))
    for known in (True, False):
        alike = np.flatnonzero((history.fitted_as[history.entries.person[origins]] >= 0) == known)
        if len(alike):
            shared = _populations(draws, known)
            for chosen in np.split(alike, range(height, len(alike), height)):
                yield chosen, shared, _start(history, draws, origins[chosen], shared, known)


def _start(
    history: History, draws: VarDraws, origins: Positions, shared: Population, known: bool
) -> Start:
    """Take fitted people's draws, or draw new people's, and fill any gaps before the origins."""
    model, person = history.model, history.entries.person
    lags, means, priors = model.lags, model.subject_means, model.kernel_priors
    people, owner = np.unique(person[origins], return_inverse=True)
    rows = _latest_rows(history, origins) if known else np.isin(person, people)
    own, covariates = history.runs(rows)
    own = own.with_present_people()
    data, cells = pack(
        own.values, own.person, own.place, covariates, lags, means, priors, PAGE_ROWS[known]
    )
    ends, offset, given = np.searchsorted(own.source, origins), np.asarray(data.offset), None
    if known:
        chosen = np.ix_(spaced(draws.kept, DRAWS), history.fitted_as[people])
        coef = side_by_side(draws.kept["subject_coef"][chosen])
        given = coef, (draws.kept["subject_mean"][chosen] if means else 0 * coef[..., 0]) - offset
    if given and np.isfinite(own.values).all():
        coef, mean, latest = *given, lagged(own.values - offset[own.person], lags, 0)[ends]
    else:
        catching_up = 0 if known else SWEEPS_TIMES_PEOPLE / draws.kept["subject_coef"].shape[1]
        sweeps = following.sweeps_a_draw(catching_up, _sweeps_for_gaps(shared, own))
        draw = program.host_call(people_given, "float32", lags, means)
        at, given = jax.tree.map(partial(_padded, axis=1), (np.array(cells)[:, ends], given))
        coef, mean, latest = draw(derive_key(0), shared, given, _with_padding(data), at, sweeps)
        mean, latest = mean[:, : len(people)], latest[:, : len(ends)]
    # Lags that reach back before a short run began are at the person's mean.
    latest = (latest - np.tile(mean[:, owner], lags)) * own.within_run(ends, lags)
    return Start(coef[:, owner], (mean + offset)[:, owner], latest)


def _latest_rows(history: History, origins: Positions) -> Positions:
    """Go back from each origin to rows that are complete, before which nothing matters."""
    lags, place = history.model.lags, history.entries.place
    anchor = np.maximum.accumulate(history.complete(lags) * np.arange(len(place)))[origins]
    first = np.max([anchor - lags + 1, origins - place[origins], origins - lags - LOOK_BACK], 0)
    return np.concatenate(list(map(np.arange, first, origins + 1)))


def _sweeps_for_gaps(shared: Population, entries: Entries) -> float:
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


def _populations(draws: VarDraws, known: bool) -> Population:
    """Take draws of the population: for known people, those that were kept with theirs."""
    series = draws.population["coef"].shape[-1]

    def drawn(name: str, default: ArrayLike = 0) -> Floats:
        among = draws.kept if known and name in draws.kept else draws.population
        return among[name][spaced(among, DRAWS)] if name in among else np.array([default] * DRAWS)

    effects = side_by_side(drawn("coef")), side_by_side(drawn("coef_sd"))
    locations = drawn("covariate_coef", np.zeros((series, 0))), drawn("mean", np.zeros(series))
    covariances = (drawn(name, np.eye(series)) for name in ("noise_cov", "mean_cov", "initial_cov"))
    precisions = (np.linalg.inv(each.astype(float)) for each in covariances)
    return Population._make([*effects, *locations, *precisions])


def _padded(
    values: ArrayLike, axis: int = 0, mode: Literal["constant", "edge"] = "constant"
) -> np.ndarray:
    """Lengthen an axis to a size that other tables share, and so their compiled code."""
    size, widths = np.shape(values)[axis], [(0, 0)] * np.ndim(values)
    widths[axis] = 0, bucket(size, least=FEWEST_PLACES) - size
    return np.pad(values, widths, mode)


def _with_padding(data: VarData) -> VarData:
    """Add empty people and pages."""
    assert data.diary is not None
    moments, diary, offset = jax.tree.map(_padded, (data.moments, data.diary, data.offset))
    owner = _padded(data.diary.owner, mode="edge")
    return VarData(moments, diary._replace(owner=owner), offset, data.priors)

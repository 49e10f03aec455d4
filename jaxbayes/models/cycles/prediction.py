"""Tables of people's next cycles, given the days that have passed."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbayes.data import tables
from jaxbayes.data.reading import open_table
from jaxbayes.errors import InputError, listing, require_between, warn_of
from jaxbayes.models.cycles.data import LONG_CYCLE, Records, read_records
from jaxbayes.models.cycles.forecasts import BATCH, Forecast
from jaxbayes.parallel import in_parallel
from jaxbayes.results.intervals import central_shares

if TYPE_CHECKING:
    from jaxbayes.models.cycles.fit import CycleFit

NEGLIGIBLE = 1e-7
# A wait less likely than this is beyond what the draws can describe.
RAREST_WAIT = 1e-20


def summarise(fit: "CycleFit", table: pd.DataFrame, days_elapsed: Any, prob: float) -> pd.DataFrame:
    """Summarise each person's distributions; see `CycleFit.predict`."""
    require_between("prob", prob, 0, 1)
    shares = central_shares(prob)

    def tabulate(subjects: pd.Index, elapsed: Any, forecast: Forecast) -> pd.DataFrame:
        columns: dict[str, Any] = {"days_elapsed": elapsed}
        for name, chances in (("recorded", forecast.recorded), ("true", forecast.true)):
            below = chances.cumsum(1)
            columns[f"{name}_mean"] = chances @ np.arange(chances.shape[1])
            columns |= {f"{name}_{end}": (below < share).sum(1) for end, share in shares.items()}
        missed = (forecast.true * (np.arange(forecast.true.shape[1]) <= elapsed[:, None])).sum(1)
        columns |= {"p_skip": (1 - forecast.unskipped).clip(0, 1), "p_missed": missed.clip(0, 1)}
        return pd.DataFrame(columns, subjects)

    return _forecasts(tabulate, fit, table, days_elapsed)


def by_day(fit: "CycleFit", table: pd.DataFrame, days_elapsed: Any) -> pd.DataFrame:
    """List each person's probabilities by day; see `CycleFit.next_cycle`."""

    def tabulate(subjects: pd.Index, elapsed: Any, forecast: Forecast) -> pd.DataFrame:
        recorded, true, _ = forecast
        true = np.pad(true, [(0, 0), (0, max(0, recorded.shape[1] - true.shape[1]))])
        cells = np.nonzero(np.maximum(recorded, true[:, : recorded.shape[1]]) > NEGLIGIBLE)
        index = pd.MultiIndex.from_arrays([subjects[cells[0]], cells[1]], names=["subject", "days"])
        return pd.DataFrame({"recorded": recorded[cells], "true": true[cells]}, index)

    return _forecasts(tabulate, fit, table, days_elapsed)


def _forecasts(
    tabulate: Callable[[pd.Index, Any, Forecast], pd.DataFrame],
    fit: "CycleFit",
    table: pd.DataFrame,
    days_elapsed: Any,
) -> pd.DataFrame:
    records = read_records(fit.model, table, everyone=True)
    warn_of(records.cautions)
    subjects = pd.Index(records.subjects, name="subject")
    elapsed = _elapsed(days_elapsed, table, records)
    forecaster = fit.forecaster(table, records)

    def batch(start: int) -> pd.DataFrame:
        some = slice(start, start + BATCH)
        recorded, true, unskipped = forecaster(some, elapsed[some])
        total = recorded.sum(1)
        if (
            late := (total < RAREST_WAIT) | (elapsed[some] > 2 * LONG_CYCLE * fit.model.counts)
        ).any():
            raise InputError(
                f"For {listing(subjects[some][late].tolist(), 3)}, days_elapsed is more than "
                f"max_skips={fit.model.max_skips} can explain: the record has broken off."
            )
        scaled = Forecast(recorded / total[:, None], true / total[:, None], unskipped / total)
        return tabulate(subjects[some], elapsed[some], scaled)

    return pd.concat(in_parallel(batch, range(0, len(subjects), BATCH)))


def _elapsed(given: Any, table: pd.DataFrame, records: Records) -> NDArray[np.intp]:
    if isinstance(given, str):
        given = tables.numbers(tables.column(open_table(table, [given]), given))[records.last_rows]
    elif isinstance(given, Mapping | pd.Series):
        named = pd.Series(given)
        places = tables.find(named.index.to_series(), records.subjects)
        given = named.set_axis(places)[places >= 0].reindex(range(len(records.subjects))).to_numpy()
    elif np.ndim(given):
        raise InputError("days_elapsed is one number, a mapping from subjects, or a column's name.")
    days = pd.to_numeric(np.broadcast_to(given, len(records.subjects)), "coerce").astype(float)
    if (bad := ~((days >= 0) & (days < 1e6))).any():
        raise InputError(
            f"days_elapsed must be a number of days from 0 up, and is not for "
            f"{listing(np.array(records.subjects, object)[bad], 3)}."
        )
    return np.asarray(days.astype(np.intp))

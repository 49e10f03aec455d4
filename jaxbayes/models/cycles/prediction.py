"""Tables of people's next cycles, given the days that have passed."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.reading import open_table
from jaxbayes.errors import InputError, listing
from jaxbayes.models.cycles.data import LONG_CYCLE, Records
from jaxbayes.models.cycles.forecasts import BATCH, Forecast, Forecaster
from jaxbayes.parallel import in_parallel
from jaxbayes.results.intervals import central_shares

type DaysElapsed = float | str | Mapping[Hashable, float] | pd.Series
# From the days that have passed for some people, by subject, and their conditional forecast.
type Tabulate = Callable[[pd.Series, Forecast], pd.DataFrame]

NEGLIGIBLE = 1e-7
# A wait less likely than this is beyond what the draws can describe.
RAREST_WAIT = 1e-20


def summarise(prob: float, elapsed: pd.Series, forecast: Forecast) -> pd.DataFrame:
    """Summarise each person's distributions."""
    shares, columns = central_shares(prob), {"days_elapsed": elapsed.to_numpy()}
    for name, chances in (("recorded", forecast.recorded), ("true", forecast.true)):
        below = chances.cumsum(1)
        columns[f"{name}_mean"] = chances @ np.arange(chances.shape[1])
        columns |= {f"{name}_{end}": (below < share).sum(1) for end, share in shares.items()}
    passed = np.arange(forecast.true.shape[1]) <= columns["days_elapsed"][:, None]
    columns["p_skip"] = (1 - forecast.unskipped).clip(0, 1)
    columns["p_missed"] = (forecast.true * passed).sum(1).clip(0, 1)
    return pd.DataFrame(columns, elapsed.index)


def by_day(elapsed: pd.Series, forecast: Forecast) -> pd.DataFrame:
    """List each person's probabilities by day."""
    recorded, true, _ = forecast
    true = np.pad(true, [(0, 0), (0, max(0, recorded.shape[1] - true.shape[1]))])
    cells = np.nonzero(np.maximum(recorded, true[:, : recorded.shape[1]]) > NEGLIGIBLE)
    labels = elapsed.index[cells[0]], cells[1]
    index = pd.MultiIndex.from_arrays(labels, names=["subject", "days"])
    return pd.DataFrame({"recorded": recorded[cells], "true": true[cells]}, index)


def in_batches(
    tabulate: Tabulate, elapsed: pd.Series, forecaster: Forecaster, max_skips: int
) -> pd.DataFrame:
    """Condition each person's forecast on their wait, and tabulate it."""

    def batch(start: int) -> pd.DataFrame:
        some = slice(start, start + BATCH)
        own = elapsed.iloc[some]
        recorded, true, unskipped = forecaster(some, own.to_numpy())
        total = recorded.sum(1)
        if (late := (total < RAREST_WAIT) | (own > 2 * LONG_CYCLE * (max_skips + 1))).any():
            raise InputError(
                f"For {listing(own.index[late].tolist(), 3)}, days_elapsed is more than "
                f"max_skips={max_skips} can explain: the record has broken off."
            )
        scaled = Forecast(recorded / total[:, None], true / total[:, None], unskipped / total)
        return tabulate(own, scaled)

    return pd.concat(in_parallel(batch, range(0, len(elapsed), BATCH)))


def read_elapsed(given: DaysElapsed, table: pd.DataFrame, records: Records) -> pd.Series:
    """Give the whole days that have passed, by subject."""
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
    return pd.Series(days.astype(np.intp), pd.Index(records.subjects, name="subject"))

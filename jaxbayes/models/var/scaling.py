"""The map from each series' own scale to the modelled one, and back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jaxbayes.data import tables
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError, listing
from jaxbayes.models.var.data import Entries
from jaxbayes.models.var.spec import VarSpec

# What the default priors allow of a series that is not standardised.
USUAL_SDS, USUAL_MEAN = (0.1, 10), 5
COLLINEAR = 1e-6
# Under this share of a series' size, what is left of it is rounding error.
ROUNDING = 1e-9


@dataclass(frozen=True)
class SharedScaling:
    """The part of the map that is nobody's own.

    Attributes:
        pooled: 2 × series: the centre and scale of everyone together.
        axis: The field of `Entries` along which trends run.
    """

    pooled: Values
    axis: Literal["time", "day"]


@dataclass(frozen=True)
class Scaling:
    """A modelled value is (value or its log - centre - slope × axis) / scale.

    Attributes:
        people: 3 × person × series: the centres, slopes and scales.
    """

    model: VarSpec
    people: Values
    shared: SharedScaling

    def forward(self, entries: Entries) -> Values:
        """Put entries on the modelled scale."""
        base, scale = self._line(entries)
        return (_logged(self.model, entries) - base) / scale

    def back(self, values: Values, entries: Entries) -> Values:
        """Put anything × row × series on the original scale."""
        base, scale = self._line(entries)
        original, logged = values * scale + base, self.model.logged
        with np.errstate(over="ignore"):
            original[..., logged] = np.exp(original[..., logged]) - self.model.log_offset
        return original

    def _line(self, entries: Entries) -> tuple[Values, Values]:
        centre, slope, scale = self.people.take(entries.person, axis=1)
        return centre + slope * getattr(entries, self.shared.axis)[:, None], scale


def find_scaling(model: VarSpec, entries: Entries, fitted: SharedScaling | None = None) -> Scaling:
    """Learn each person's map. What is shared may be that of an earlier fit."""
    values = pd.DataFrame(_logged(model, entries))
    axis = fitted.axis if fitted else _trend_axis(model, entries)
    position = (values * 0).add(getattr(entries, axis), axis=0)

    def each_person(cells: pd.DataFrame, figure: str) -> Values:
        found = cells.groupby(entries.person).agg(figure)
        return found.reindex(range(len(entries.subjects))).to_numpy()

    middle = np.nan_to_num(each_person(position, "mean"))
    position -= middle[entries.person]
    slope = np.zeros_like(middle)
    if model.detrend:
        spread = each_person(position**2, "sum")
        slope = each_person(position * values, "sum") / np.where(spread > 0, spread, np.inf)
        values -= slope[entries.person] * position
    pooled = fitted.pooled if fitted else np.array([values.mean(), values.std()])
    common = pooled if model.standardize else (0, 1)
    centre, scale = (np.broadcast_to(each, slope.shape) for each in common)
    if model.standardize == "subject":
        own_centre, own_scale = each_person(values, "mean"), each_person(values, "std")
        centre = np.where(np.isnan(own_centre), centre, own_centre)
        # An item that never varies in someone stays at zero under any scale.
        scale = np.where(own_scale > ROUNDING * scale, own_scale, scale)
    people = np.array([centre - slope * middle, slope, scale])
    return Scaling(model, people, SharedScaling(pooled, axis))


def prior_units(scaling: Scaling, entries: Entries) -> Values:
    """Give 3 × series on the modelled scale: the priors' centre, sd within people and total sd."""
    model, units = scaling.model, np.outer([0.0, 1.0, 1.0], np.ones(entries.values.shape[1]))
    if not model.scales_priors:
        return units
    cells = pd.DataFrame(scaling.forward(entries))
    by_person = cells.groupby(entries.person)
    squares = ((cells - by_person.transform("mean")) ** 2).sum()
    units[1] = np.sqrt(squares / (by_person.count() - 1).clip(lower=0).sum())
    size = pd.DataFrame(_logged(model, entries)).abs().max().to_numpy()
    if (flat := ~(units[1] * scaling.people[2].max(0) > ROUNDING * size)).any():
        raise InputError(
            f"The series {listing(np.array(model.series, object)[flat])} does not change within "
            f"people{', but for its trend' if model.detrend else ''}. Leave it out of `series`."
        )
    if model.subject_means:
        units[0], units[2] = cells.mean(), cells.std()
    return units


def check_series(model: VarSpec, entries: Entries) -> list[str]:
    """Refuse series that say nothing of change; warn of those that the priors do not suit."""
    names, values = np.array(model.series, object), pd.DataFrame(_logged(model, entries))
    by_person = values.groupby(entries.person)
    if (flat := ~(by_person.max() > by_person.min()).any().to_numpy()).any():
        raise InputError(
            f"The series {listing(names[flat])} is empty, or never changes within a person. Leave "
            "it out of `series`."
        )
    complete = values.dropna()
    telling = len(complete) >= 3 * len(names) and (complete.std() > 0).all()
    spectrum, vectors = np.linalg.eigh(complete.corr() if telling else np.eye(len(names)))
    if spectrum[0] < COLLINEAR:
        raise InputError(
            f"The series {listing(names[abs(vectors[:, 0]) > 0.01], 12)} are exact combinations of "
            f"each other, as a total is of its items. Leave one out."
        )
    odd = ~values.std().between(*USUAL_SDS) | (values.mean().abs() > USUAL_MEAN)
    if model.scales_priors or not odd.any():
        return []
    return [
        f"The priors assume means near 0 and sds near 1, which {listing(names[odd])} do not have. "
        f"Use standardize=True or subject_means=True, or set the priors."
    ]


def _logged(model: VarSpec, entries: Entries) -> Values:
    values, logged = entries.values.copy(), model.logged
    values[:, logged] += model.log_offset
    if (bad := (values <= 0) & logged).any():
        rows = np.isin(np.arange(entries.source.max() + 1), entries.source[bad.any(1)])
        raise InputError(
            f"{listing(np.array(model.series, object)[bad.any(0)])} has values without a log "
            f"({tables.rows_named(rows)}). For counts, pass log_offset=1."
        )
    values[:, logged] = np.log(values[:, logged])
    return values


def _trend_axis(model: VarSpec, entries: Entries) -> Literal["time", "day"]:
    if not model.detrend or pd.MultiIndex.from_arrays([entries.person, entries.time]).is_unique:
        return "time"
    if np.isnan(entries.day).any():
        raise InputError(
            "detrend needs times that run through a person's whole diary, or a single `within` "
            "column of day numbers or dates."
        )
    return "day"

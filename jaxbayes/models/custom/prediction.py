"""Predicting for other inputs: which of a fit's draws apply to them, and which units are new."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import PRNGKeyArray

from jaxbayes.data.tables import Flags
from jaxbayes.errors import InputError, listing
from jaxbayes.models.custom import binding, data, drawing, indices, masks
from jaxbayes.models.custom.data import Arguments, Arrays, ModelFunction, Outline, Shape
from jaxbayes.models.custom.drawing import Plan, SiteShape
from jaxbayes.models.custom.problem import NumPyroFacts
from jaxbayes.models.custom.sites import explaining, refuse_lookups, trace_at_random
from jaxbayes.run import compiled
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.numpyro_samplers import SiteValues, latent_values, stored_name

UNITS = "fitted", "new"
FAR = 10_000


@dataclass(frozen=True)
class Predictor:
    """A model function with some inputs, beside the facts that a fit kept of its own."""

    function: ModelFunction
    arguments: Arguments
    facts: NumPyroFacts

    @property
    def width(self) -> int:
        """How many values one draw takes, with its inputs."""
        inputs = sum(map(np.size, jax.tree.leaves(self.arguments)))
        return 1 + inputs + sum(int(np.prod(site.shape)) for site in self._sites.values())

    def replicates(self, draws: Draws, keys: PRNGKeyArray) -> Draws:
        """Draw the outcomes once for each key, taking the latent sites from `draws` if there."""
        return self._draw(self._bound, draws, keys)

    def predictions(self, draws: Draws, keys: PRNGKeyArray, units: str | None) -> Draws:
        """Draw the outcomes for inputs that may be new, with NaN where one of those is missing."""
        draws = self._applicable(draws, units)
        unknown = self._unknown({name: jnp.asarray(own[0]) for name, own in draws.items()}, keys[0])
        found = self.replicates(draws, keys)
        if masks.has_masks(self.arguments):
            other = self._draw(self._bind(1), draws, keys)
            unknown = {name: unknown[name] | (found[name] != other[name]).any(0) for name in found}
        return {
            name: np.where(unknown[name], np.nan, values) if unknown[name].any() else values
            for name, values in found.items()
        }

    def _draw(self, bound: tuple[Plan, Arrays], draws: Draws, keys: PRNGKeyArray) -> Draws:
        latent = {name: own for name, own in draws.items() if name not in self._outcomes}
        compiled.make_room("output", bound[0], (keys, latent, bound[1]))
        with explaining():
            found = drawing.draw_many(bound[0], tuple(self._outcomes), keys, latent, bound[1])
        return dict(jax.device_get(found))

    def _bind(self, turn: int) -> tuple[Plan, Arrays]:
        """Repeat outcomes as at fitting, but for as many rows as the inputs now have."""
        call, arrays = binding.bind(self.function, self.arguments, turn)
        rows = {old.shape[0]: new.shape[0] for old, new in self._inputs.values()} | {1: 1}
        repeats = self.facts.repeats.items()
        sizes = tuple((name, (rows.get(own[0], own[0]), *own[1:])) for name, own in repeats)
        return Plan(call, sizes), arrays

    @cached_property
    def _bound(self) -> tuple[Plan, Arrays]:
        return self._bind(0)

    @cached_property
    def _sites(self) -> dict[str, SiteShape]:
        return drawing.outline_sites(*self._bound)

    @cached_property
    def _outcomes(self) -> dict[str, str]:
        """The observed sites, with their fitted names. NumPyro's `obs_mask` adds a suffix."""
        return {
            name: fitted
            for fitted in self.facts.observed
            for name in (fitted, fitted.removesuffix("_observed"))
            if name in self._sites
        }

    @cached_property
    def _inputs(self) -> dict[str, tuple[Outline, Outline]]:
        """By name, each array as it was at fitting and as it is now."""
        had, now = self.facts.inputs, data.outline_inputs(self.function, self.arguments)
        return {name: (had[name], own) for name, own in now.items() if name in had}

    @cached_property
    def _row_sizes(self) -> set[tuple[int | None, int]]:
        """The sizes of the outcomes' axes, then and now. Saved formats 1 and 2 lack the first."""
        return {
            pair
            for name, fitted in self._outcomes.items()
            for shape in [self._sites[name].shape]
            for pair in zip(self.facts.shapes.get(fitted, [None]), shape, strict=False)
        }

    def _applicable(self, draws: Draws, units: str | None) -> Draws:
        """Choose the draws that apply to these inputs, and refuse where that cannot be told."""
        chosen, unclear = {}, []
        for name, site in self._sites.items():
            if (values := draws.get(stored_name(name))) is None or name in self._outcomes:
                continue
            # NumPyro's scan goes on from the fitted steps by itself.
            sizes = [] if site.in_loop else self._sizes(name, values.shape[1:], site)
            if any(self._may_be_other_units(*pair) for pair in sizes) and units != "fitted":
                if not name.endswith("_unobserved"):
                    unclear.append(name)
                continue
            ends = (new if self._by_row(old, new) else None for old, new in sizes)
            chosen[stored_name(name)] = values[:, *map(slice, ends)]
        if unclear and units is None:
            raise InputError(
                f"The sites {listing(unclear)} have a value for each row or label, and these "
                f'inputs are not the fitted ones. Pass units="new" to draw those values afresh, '
                f'or units="fitted" if the first units are the fitted ones, in their order.'
            )
        return chosen

    def _sizes(self, name: str, had: Shape, site: SiteShape) -> list[tuple[int, int]]:
        """Pair a site's sizes then and now, refusing growth that no draw can supply."""
        sizes = list(zip(had, site.shape, strict=False))
        columns = {
            pair
            for old, new in self._inputs.values()
            for pair in zip(old.shape[1:], new.shape[1:], strict=False)
        }
        if len(had) != len(site.shape) or any(
            new > old and (axis >= len(had) - site.joint or (old, new) in columns - self._row_sizes)
            for axis, (old, new) in enumerate(sizes)
        ):
            raise InputError(
                f"The site {name!r} was fitted with the shape {had}, and these inputs give it "
                f"{site.shape}. Its further entries cannot be drawn by themselves."
            )
        return sizes

    def _by_row(self, old: int, new: int) -> bool:
        return (old, new) in self._row_sizes or (old != new and (None, new) in self._row_sizes)

    def _may_be_other_units(self, old: int, new: int) -> bool:
        """Say whether the places along a site's axis need not mean what they meant at fitting."""
        changed = {name: (a, b) for name, (a, b) in self._inputs.items() if a.digest != b.digest}
        if self._by_row(old, new):
            return old != new or any(had.shape[0] == old for had, _ in changed.values())
        return any(
            (had.distinct, has.distinct) == (old, new)
            and had.labels != has.labels
            and self._numbers_labels(name)
            for name, (had, has) in changed.items()
        )

    def _numbers_labels(self, name: str) -> bool:
        """Say whether the function numbers an input's labels itself, and so takes any labels."""

        def moved(labels: np.ndarray) -> np.ndarray:
            return labels.astype(int) + FAR if labels.dtype.kind in "iu" else labels

        try:
            arguments = data.with_input(self.function, self.arguments, name, moved)
            call, arrays = binding.bind(self.function, arguments)
            if drawing.outline_sites(Plan(call, self._bound[0].repeats), arrays) != self._sites:
                return False
            values = latent_values(trace_at_random(call, arrays))
            return not indices.look_up(call, arrays, values).absent
        except InputError:
            return False

    def _unknown(self, latent: SiteValues, key: PRNGKeyArray) -> dict[str, Flags]:
        """Flag the outcomes that lack an input. Refuse those of a unit that is not there."""
        plan, arrays = self._bound
        with explaining(), numpyro.validation_enabled(False):
            trace = drawing.draw(plan, key, latent, arrays)
            absent, undefined = indices.look_up(
                plan.call, arrays, latent_values(trace), masks=False
            )
        refuse_lookups(
            {name: own & masks.counted_events(trace[name]["fn"]) for name, own in absent.items()},
            "A new unit is drawn only if the inputs make its site large enough to hold it.",
        )
        unknown = {}
        for name in self._outcomes:
            site, flags = trace[name], undefined[name] | absent.get(name, False)
            if name in self.facts.shapes and np.ndim(site["value"]) > len(self.facts.shapes[name]):
                raise InputError(
                    f"These inputs give {name!r} the shape {np.shape(site['value'])}, which has "
                    f"more axes than at fitting. Give them as they were then."
                )
            unknown[name] = np.expand_dims(flags, masks.event_axes(site["fn"]))
        return unknown

"""Drawing a model's outcomes, given values for its latent sites."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpyro import handlers
from numpyro.primitives import Messenger

from jaxbayes.models.custom.data import Arrays, Call, Shape
from jaxbayes.models.custom.masks import innermost
from jaxbayes.models.custom.sites import explaining
from jaxbayes_kernels.numpyro_samplers import Site, SiteValues, Trace, stored_name


@dataclass(frozen=True)
class Plan:
    """How to draw outcomes. Equal plans share compiled code.

    Attributes:
        repeats: By outcome, the sizes of the axes along which its distribution is the same.
    """

    call: Call
    repeats: tuple[tuple[str, Shape], ...] = ()


class SiteShape(NamedTuple):
    """A site's shape under some inputs, and how many of its last axes are jointly distributed."""

    shape: Shape
    joint: int
    in_loop: bool


def draw(plan: Plan, key: PRNGKeyArray, fitted: SiteValues, arrays: Arrays) -> Trace:
    """Trace the model at fitted values of its latent sites, drawing the entries that lack one."""

    def value(site: Site) -> Array | None:
        known = fitted.get(stored_name(site["name"])) if site["type"] == "sample" else None
        if known is None or known.ndim != len(shape := _shape(site)):
            return known
        if all(size <= had for size, had in zip(shape, known.shape, strict=True)):
            return known
        fresh: Array = site["fn"](**site["kwargs"])
        both = tuple(map(slice, np.minimum(shape, known.shape)))
        return fresh.at[both].set(known[both].astype(fresh.dtype))

    return _trace(plan, key, value, arrays)


@jax.jit(static_argnums=(0, 1))
def draw_many(
    plan: Plan, names: tuple[str, ...], keys: PRNGKeyArray, fitted: PyTree, arrays: Arrays
) -> SiteValues:
    """Draw some sites once for each key."""

    def once(key: PRNGKeyArray, values: SiteValues) -> SiteValues:
        trace = draw(plan, key, values, arrays)
        return {name: trace[name]["value"] for name in names}

    return jax.vmap(once)(keys, fitted)


def outline_sites(plan: Plan, arrays: Arrays) -> dict[str, SiteShape]:
    """Give the shapes that a model's sample sites ask for, without computing anything."""
    sites = {}

    def zeros(site: Site) -> Array | None:
        if site["type"] != "sample":
            return None
        return jnp.zeros(_shape(site), int if site["fn"].support.is_discrete else float)

    def visit(arrays: Arrays) -> None:
        for name, site in _trace(plan, jax.random.key(0), zeros, arrays).items():
            if site["type"] == "sample":
                joint, in_loop = innermost(site["fn"]).event_dim, "_control_flow_done" in site
                sites[name] = SiteShape(jnp.shape(site["value"]), joint, in_loop)

    with explaining():
        jax.eval_shape(visit, arrays)
    return sites


def _trace(plan: Plan, key: PRNGKeyArray, value: Callable[[Site], object], arrays: Arrays) -> Trace:
    model = handlers.seed(handlers.uncondition(_Repeating(plan)), key)
    return handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace(arrays)


def _shape(site: Site) -> Shape:
    return tuple(site["fn"].shape(site["kwargs"]["sample_shape"]))


class _Repeating(Messenger):
    """Give an outcome a distribution for each value, where the model has one for them all."""

    def __init__(self, plan: Plan) -> None:
        self.repeats = dict(plan.repeats)
        super().__init__(plan.call)

    def process_message(self, site: Site) -> None:
        if site["type"] != "sample" or site["kwargs"]["sample_shape"]:
            return
        own, given = site["fn"].batch_shape, site["is_observed"] and site["value"] is not None
        wanted = self.repeats.get(site["name"], own)
        if given:
            wanted = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
        if len(wanted) >= len(own):
            padded = (1,) * (len(wanted) - len(own)) + own
            shape = tuple(w if size == 1 else size for size, w in zip(padded, wanted, strict=True))
            # Outcomes of another shape are ignored, as their values always are.
            if shape != own and (shape == wanted or not given):
                site["fn"] = site["fn"].expand(shape)

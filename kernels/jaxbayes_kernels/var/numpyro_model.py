"""The model in NumPyro, with starting values for its samplers."""

from collections.abc import Callable
from functools import cache

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro import distributions as dist

from jaxbayes_kernels.draws import cholesky
from jaxbayes_kernels.numpyro_samplers import Start, sample
from jaxbayes_kernels.var import model
from jaxbayes_kernels.var.coefficients import log_spread_prior
from jaxbayes_kernels.var.kernel import init
from jaxbayes_kernels.var.model import Population, VarData


@cache
def var_model(lags: int, means: bool) -> Callable[[VarData], None]:
    """Write the model, with λ₂ and `between_scale` integrated out, and effects non-centred."""

    def define(data: VarData) -> None:
        priors, moments, (people, series) = data.priors, data.moments, data.offset.shape
        shape, identity = (series, series * lags), jnp.eye(series)
        terms = moments.modelled.shape[-1] - series * (lags + 1) - 1
        location, total = dist.Normal(0, priors.location_sd), identity / priors.total_sd**2

        def free(name: str, support: dist.constraints.Constraint) -> Array:
            return sample(name, dist.ImproperUniform(support, (), shape))

        def precision(name: str, df: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
            root = sample(name, dist.WishartCholesky(df, scale_tril=identity * jnp.sqrt(scale)))
            return root @ root.T, jnp.log(jnp.diagonal(root)).sum()

        noise, half_log_det = precision("noise_root", *priors.noise)
        coef = free("effects", dist.constraints.real)
        lasso, coef_sd = (free(name, dist.constraints.positive) for name in ("lasso", "spread"))
        rate = lasso * jnp.sqrt(jnp.diagonal(noise))[:, None]
        log_prior = (
            dist.Laplace(0, 1 / rate).log_prob(coef)
            + (2 * priors.lasso[0] - 1) * jnp.log(lasso)
            - priors.lasso[1] * lasso**2
            - (priors.ridge[0] + 0.5) * jnp.log(priors.ridge[1] + coef**2 / 2)
            + log_spread_prior(coef_sd, priors)
        )
        numpyro.factor("shrinkage", log_prior.sum())
        subject_coef = coef + coef_sd * sample("scores", dist.Normal().expand((people, *shape)))
        covariate_coef = jnp.zeros((series, 0))
        if terms:
            covariate_coef = sample("slopes", location.expand((series, terms)))

        if data.diary is not None:
            # Cells that are not missing get a standard normal which nothing reads.
            cells = dist.Normal().expand(data.diary.values.shape).mask(~data.diary.missing)
            values = jnp.where(data.diary.missing, sample("filled", cells), data.diary.values)
            moments = model.moments_of(values, data.diary, lags, people)

        mean, subject_mean = jnp.zeros(series), jnp.zeros_like(data.offset)
        between, initial, first_log_det = total, total, jnp.zeros(())
        if means:
            df, scale = priors.covariance
            mean = priors.total_sd * sample("centre", location.expand((series,)))
            roots = dist.ImproperUniform(dist.constraints.lower_cholesky, (), (series, series))
            root = sample("between_root", roots)
            total_sd = priors.total_sd * jnp.ones(series)
            between = root @ root.T / jnp.outer(total_sd, total_sd)
            log_prior = (df - 1 - jnp.arange(series)) * jnp.log(jnp.diagonal(root))
            log_prior -= (df + 1) / 2 * jnp.log((root**2).sum(1) + 1 / scale)
            numpyro.factor("between", log_prior.sum())
            initial, first_log_det = precision("initial_root", df, 1 / scale)
            levels = dist.MultivariateNormal(mean, precision_matrix=between).expand((people,))
            subject_mean = sample("levels", levels) - data.offset

        products = model.centred(moments, subject_mean, covariate_coef)
        scatter = model.residual_scatter(products, subject_coef)
        numpyro.factor("rows", _normal_rows(moments.modelled, half_log_det, scatter, noise))
        scatter = model.recentred(moments.first, subject_mean).sum(0)
        numpyro.factor("first_rows", _normal_rows(moments.first, first_log_det, scatter, initial))

        shared = Population(coef, coef_sd, covariate_coef, mean, noise, between, initial)
        for name, value in model.recorded(shared, subject_coef, subject_mean, data, means).items():
            numpyro.deterministic(name, value)

    return define


@cache
def var_start(lags: int, means: bool) -> Start[VarData]:
    """Start as the tuned kernel does."""

    def start(key: PRNGKeyArray, data: VarData) -> dict[str, Array]:
        state = init(key, data, lags, means)
        shared = state.population
        values = {
            "noise_root": cholesky(shared.noise),
            "effects": shared.coef,
            "lasso": state.shrinkage.lasso,
            "spread": shared.coef_sd,
            "scores": jnp.zeros_like(state.subject_coef),
        }
        if shared.covariate_coef.size:
            values["slopes"] = shared.covariate_coef
        if state.values is not None:
            values["filled"] = state.values
        if means:
            values |= dict.fromkeys(("between_root", "initial_root"), shared.initial)
            values |= {"centre": shared.mean / data.priors.total_sd, "levels": data.offset}
        return values

    return start


def _normal_rows(products: Array, half_log_det: Array, scatter: Array, precision: Array) -> Array:
    return products[:, -1, -1].sum() * half_log_det - (scatter * precision).sum() / 2

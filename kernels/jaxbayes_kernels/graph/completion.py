"""Latent values of rows given their answers and a draw of the parameters.

Prediction and imputation both rest on this. The joint draw is Papandreou and Yuille's (2010).
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbayes_kernels import draws

type Cells = Float[Array, "item row"]


@jax.jit
def complete(
    key: PRNGKeyArray, residual: Cells, precision: Array, lower: Cells, upper: Cells, sweeps: Array
) -> Cells:
    """Move rows that are N(0, precision⁻¹) between bounds. Missing cells have both infinite.

    Bounded cells get Gibbs sweeps. Missing cells are then drawn jointly.

    Args:
        key: One random key.
        residual: The values to start from.
        precision: Item × item.
        lower: Each cell's lower bound.
        upper: Its upper bound, which is the same where the cell is known exactly.
        sweeps: How many. Cells that are known exactly need none.
    """
    sweep_key, normal_key = jax.random.split(key)
    scale = lax.rsqrt(jnp.diagonal(precision))

    def visit(step: Array, residual: Cells) -> Cells:
        item = step % len(precision)
        sd = scale[item]
        mean = residual[item] - sd**2 * (precision[item] @ residual)
        bounds = (lower[item] - mean) / sd, (upper[item] - mean) / sd
        fresh = draws.truncated_normal(jax.random.fold_in(sweep_key, step), *bounds)
        return residual.at[item].set(mean + sd * fresh)

    residual = lax.fori_loop(0, sweeps * len(precision), visit, jnp.clip(residual, lower, upper))
    missing = jnp.isneginf(lower) & jnp.isposinf(upper)
    known = jnp.where(missing, 0, residual)
    # Solving for the conditional mean with a perturbed right-hand side gives a conditional draw.
    noise = draws.cholesky(precision) @ jax.random.normal(normal_key, lower.shape, lower.dtype)
    filled, _ = cg(
        lambda cells: missing * (precision @ cells),
        missing * (noise - precision @ known),
        M=lambda cells: scale[:, None] ** 2 * cells,
        maxiter=50 * len(precision),
    )
    return known + filled

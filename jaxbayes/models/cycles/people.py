"""The results for each person and each cycle, made once from the thinned draws."""

from collections.abc import Callable

import jax
import numpy as np
import xarray as xr
from jax import Array

from jaxbayes.data.tables import Values
from jaxbayes.models.cycles.packing import Layout
from jaxbayes.parallel import in_parallel
from jaxbayes.results.intervals import row_figures
from jaxbayes.run import program
from jaxbayes.run.variables import Draws
from jaxbayes_kernels.cycles.people import mean_probabilities

type Quantities = Callable[[Values, Values], dict[str, Values]]

MOST_DRAWS = 8192
# Each cycle's probabilities are averaged over fewer draws where there are very many cycles.
MOST_CYCLE_DRAWS = 2**28
FEWEST_DRAWS = 512


def summarise(
    layout: Layout,
    conditional: Callable[..., Array],
    cycles: tuple[Array | None, ...],
    quantities: Quantities,
    thinned: Draws,
) -> dict[str, xr.Dataset]:
    """Make the groups `subjects` and `cycles`, one slab at a time.

    `conditional` is the kernel's, and `cycles` its arrays by slab. `quantities` names what is
    reported of a person's two parameters.
    """
    people, packing, records = thinned["people"], layout.packing, layout.records
    total = people.shape[0] * people.shape[1]
    most = int(np.clip(MOST_CYCLE_DRAWS // packing.slabs.owner.size, FEWEST_DRAWS, MOST_DRAWS))
    used = min(total, most)
    # Padded, so that fits of other lengths share the compiled code.
    padded = np.resize(np.arange(used) * total // used, most)
    chosen = np.unravel_index(padded, people.shape[:2])
    average = program.host_call(mean_probabilities, people.dtype.name, conditional)
    shared = thinned["shared"][chosen] if "shared" in thinned else None

    def one_slab(at: int) -> tuple[tuple[Values, ...], dict[str, Values]]:
        own = people[:, :, at]
        slab = jax.tree.map(lambda leaf: leaf[at], (packing.slabs, *cycles))
        chances = average(used, own[chosen], shared, *slab)
        draws = quantities(*own.reshape(total, 2, -1).swapaxes(0, 1))
        counts = chances[1:].sum(0).clip(0, 1), chances.argmax(0) + 1, chances.max(0).clip(0, 1)
        return counts, {name: row_figures(values.T, 0.95) for name, values in draws.items()}

    slabs = in_parallel(one_slab, range(people.shape[2]))
    by_cycle, by_person = jax.tree.map(lambda *parts: np.concatenate(parts), *slabs)

    subjects = {"cycles": layout.sizes}
    for name in slabs[0][1]:
        names = name, f"{name}_sd", f"{name}_low", f"{name}_high"
        subjects.update(zip(names, by_person[name][packing.person_at].T, strict=True))
    rows = np.full((3, len(records.kept)), np.nan, np.float32)
    rows[:, records.kept] = np.array(by_cycle)[:, packing.cycle_at]
    columns = dict(zip(("p_skip", "count", "p_count"), rows, strict=True))
    columns["person"] = records.person.astype(np.int32)
    by_subject = {name: ("subject", values) for name, values in subjects.items()}
    return {
        "subjects": xr.Dataset(by_subject, {"subject": records.subjects}),
        "cycles": xr.Dataset({name: ("row", values) for name, values in columns.items()}),
    }

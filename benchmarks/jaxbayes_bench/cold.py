"""One process's way from a config to a saved answer, by jaxbayes or by NumPyro.

Run as `python -m jaxbayes_bench.cold ours WORKLOAD CONFIG`, or with `numpyro PEER CONFIG`. It
prints as JSON when it had the answer, and any other figures. The time is by the wall clock, so
that the caller can count the interpreter's own start too.
"""

import gc
import json
import pickle
import sys
import time
import warnings
from dataclasses import asdict
from pathlib import Path

from jaxbayes.cli.config import Config, read_config
from jaxbayes_bench.results import Result


def ours(name: str, config: Config, folder: Path) -> tuple[float, Result]:
    """Fit with the defaults, summarise and save; then time a named workload's outputs."""
    fit = config.model.fit(config.table, **config.settings)
    fit.summary()
    fit.save(folder / "ours.nc")
    answered = time.time()
    if not name:
        return answered, {}

    from jaxbayes_bench.outputs import time_outputs
    from jaxbayes_bench.suite import WORKLOADS

    outputs = time_outputs(fit, config.table, WORKLOADS[name].outputs)
    return answered, {"converged": fit.converged, "seconds": asdict(fit.timing), "outputs": outputs}


def numpyro(peer: str, config: Config, folder: Path) -> tuple[float, Result]:
    """Run a pickled peer until our rule passes, and have ArviZ summarise, save and plot."""
    import arviz as az

    draws = pickle.loads(Path(peer).read_bytes()).converge(config.model, config.table)
    idata = az.from_dict({"posterior": draws})
    az.summary(idata)
    idata.to_netcdf(folder / "numpyro.nc")
    answered = time.time()
    # Two plots of a few entries stand for the report.
    shown = az.from_dict({"posterior": {"first": next(iter(draws.values()))[..., :4]}})
    for plot in (az.plot_trace, az.plot_forest):
        plot(shown, backend="matplotlib").savefig(folder / "numpyro.svg")
    return answered, {}


if __name__ == "__main__":
    who, detail, path = sys.argv[1:]
    warnings.simplefilter("ignore")
    run = {"ours": ours, "numpyro": numpyro}[who]
    print(json.dumps(run(detail, read_config(Path(path)), Path(path).parent)))
    # The peer ends as quickly as our command does.
    gc.freeze()

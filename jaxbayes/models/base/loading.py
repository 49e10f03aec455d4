"""Opening a saved fit as its own family's."""

from dataclasses import fields
from typing import Any, get_type_hints

from jaxbayes.data.storage import Location
from jaxbayes.data.tables import TableLike
from jaxbayes.errors import InputError
from jaxbayes.models import MODELS, model_type
from jaxbayes.models.base.fit import FORMER_PRIORS
from jaxbayes.results import netcdf, saving


def load(path: Location, data: TableLike | None = None, model: object = None) -> Any:
    """Open a saved fit.

    Args:
        path: The file or URL that `Fit.save` wrote.
        data: The fitted table, for what needs its rows: LOO, checks, imputation and `extend`.
        model: A file holds no code, so pass a `NumPyroModel` again in order to predict, and the
            class of a model from outside jaxbayes.

    Example:
        fit = jb.load("fit.nc", data="survey.csv")
    """
    posterior, (arguments, facts, fingerprint, table) = saving.read(path)
    name = arguments.pop("name")
    if name in MODELS:
        restored = model_type(name).restore(arguments, model)
    elif isinstance(model, type) and model.__name__ == name:
        restored = model(**arguments)
    else:
        raise InputError(f"{path} is a fit of an unknown model, {name}. Pass its class as `model`.")
    if data is not None:
        table = restored.read(data)
        if restored.fingerprint(table) != fingerprint:
            raise InputError(f"This is not the table that {path} was fitted to: its values differ.")
    with netcdf.blaming_damage(path):
        former_priors = facts.pop(FORMER_PRIORS, False)
        typed = saving.converter().structure(facts, get_type_hints(restored.fit_type)["facts"])
    return restored.fit_type(
        **{each.name: getattr(posterior, each.name) for each in fields(posterior) if each.init},
        model=restored,
        former_priors=former_priors,
        facts=typed,
        fingerprint=fingerprint,
        data=table,
    )

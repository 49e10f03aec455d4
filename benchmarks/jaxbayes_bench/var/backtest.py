"""The source study's baseline for forecasts: an elastic net for each person."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbayes.cli.config import read_config
from jaxbayes.data.tables import Values
from jaxbayes.errors import InputError
from jaxbayes.models.var import HierarchicalVAR

FOLDS, PENALTIES = 5, 20


def experiment(path: Path, data: Path | None, holdout: int) -> pd.DataFrame:
    """Backtest the model of a config."""
    config = read_config(path, data)
    if not isinstance(config.model, HierarchicalVAR):
        raise InputError(f"{path} is not the config of a HierarchicalVAR.")
    others = {"elastic_net": elastic_net} if find_spec("sklearn") else {}
    return config.model.backtest(config.table, holdout, others, **config.settings).reset_index()


def elastic_net(lagged: Values, targets: Values) -> Values:
    """Fit each of one person's series, with equal penalties whose size is cross-validated."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import ElasticNetCV

    coef = np.vstack([targets.mean(0), np.zeros((lagged.shape[1], targets.shape[1]))])
    for series, target in enumerate(targets.T if len(targets) >= FOLDS else ()):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = ElasticNetCV(alphas=PENALTIES, cv=FOLDS).fit(lagged, target)
        coef[:, series] = found.intercept_, *found.coef_
    return coef

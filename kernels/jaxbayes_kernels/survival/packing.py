"""Turn NumPy arrays into the survival kernel's data."""

import numpy as np

from jaxbayes_kernels.shapes import Values
from jaxbayes_kernels.survival.model import Adjustment, Priors, SurvivalData


def survival_data(
    features: Values,
    survived: Values,
    event: Values,
    priors: Priors,
    adjustment: Adjustment | None = None,
) -> SurvivalData:
    """Pack patients' features and follow-up.

    Args:
        features: Feature × patient, each with mean 0 and sd 1.
        survived: Interval × patient: the share of each interval that was survived.
        event: Interval × patient: 1 where the event came in that interval.
        priors: Those of the baseline, the penalty and inclusion. Numbers and lists will do.
        adjustment: Covariates that are always in the model.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> interval, last = np.arange(3)[:, None], rng.integers(4, size=100)
        >>> features, priors = rng.normal(size=(20, 100)), Priors(3.0, (8, 2), [0.1])
        >>> data = survival_data(features, interval < last, interval == last, priors)
    """
    nothing = np.zeros((0, survived.shape[1])), np.zeros(0), np.zeros(0), np.zeros((0, 0))
    adjustment = adjustment or Adjustment._make(nothing)
    priors = Priors._make(np.array(each, float) for each in priors)
    return SurvivalData._make([features, adjustment, 1.0 * survived, 1.0 * event, priors])

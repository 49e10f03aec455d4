"""The arguments of a hierarchical VAR, and what follows from them alone."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np
import pandas as pd

from jaxbayes.data.columns import Kind
from jaxbayes.data.formulas import columns_of, covariate_text, formula_kinds
from jaxbayes.data.tables import Flags, TableLike, Values
from jaxbayes.errors import (
    InputError,
    column_names,
    number_pair,
    require_between,
    require_count,
    require_known,
)
from jaxbayes.models.base.numpyro_backend import NUTS, Definition, NumPyroBacked
from jaxbayes.run.settings import SettingKeywords
from jaxbayes_kernels.var import Priors

# From one person's lagged values and targets, by row, to (1, lagged) × series coefficients.
type Rival = Callable[[Values, Values], Values]

MOST_EFFECTS = 2500
# The axes of a lagged effect, and of a covariance.
EFFECT, PAIR = ("lag", "to", "from"), ("series", "other_series")


@dataclass(frozen=True, kw_only=True)
class VarSpec(NumPyroBacked):
    """The arguments that `HierarchicalVAR` describes."""

    samplers: ClassVar = "tuned", NUTS

    series: Sequence[str] | None = None
    subject: str = "subject"
    time: str = "time"
    within: str | Sequence[str] = ()
    lags: int = 1
    covariates: str | None = None
    standardize: bool | str = True
    subject_means: bool = True
    log: bool | Sequence[str] = False
    log_offset: float = 0.0
    detrend: bool = False
    average_repeats: bool = False
    lasso_prior: Sequence[float] = (0.0005, 0.0005)
    ridge_prior: Sequence[float] = (0.005, 0.005)
    spread_prior: Sequence[float] = (1.0, 0.1)
    noise_prior: Sequence[float] = (1.0, 1.0)
    covariance_prior: Sequence[float] = (2.0, 1.0)
    location_sd: float = 2.5

    def __post_init__(self) -> None:
        require_count("lags", self.lags, 1, 100)
        self._require_flags("subject_means", "detrend", "average_repeats")
        if not isinstance(self.standardize, bool) and self.standardize != "subject":
            raise InputError(
                f'standardize must be true, false or "subject", not {self.standardize!r}.'
            )
        require_between("log_offset", self.log_offset, -1e12, 1e12)
        require_between("location_sd", self.location_sd, 1e-6, 1e12)
        for name in ("lasso_prior", "ridge_prior"):
            self._set_pair(name, "a shape and a rate", 0)
        for name, low in (("spread_prior", 0), ("noise_prior", -1), ("covariance_prior", -1)):
            self._set_pair(name, "df and a scale", low)
        self._set(
            lags=int(self.lags),
            series=None if self.series is None else column_names("series", self.series),
            within=column_names("within", self.within),
            log=self.log if isinstance(self.log, bool) else column_names("log", self.log),
        )
        column_names("The model", [self.subject, self.time, *self.within, *self.names])
        column_names("The model", [*columns_of(self.covariate_text), *self.names])
        if self.series is not None:
            if not 0 < len(self.series) ** 2 * self.lags <= MOST_EFFECTS:
                raise InputError(
                    f"There are {len(self.series):,} series, and series² × lags must be from 1 to "
                    f"{MOST_EFFECTS:,}. List those to model in `series`."
                )
            for name in () if isinstance(self.log, bool) else self.log:
                require_known(name, self.series, "series")

    @abstractmethod
    def backtest(
        self,
        table: TableLike,
        holdout: int,
        rivals: Mapping[str, Rival] | None,
        **settings: Unpack[SettingKeywords],
    ) -> pd.DataFrame:
        """Fit without the last entries, and score the forecasts of those."""

    @property
    def names(self) -> list[str]:
        """Name the series. There are none while they are left to the table."""
        return list(self.series or ())

    @property
    def covariate_text(self) -> str:
        """The right-hand side of `covariates`."""
        return covariate_text("covariates", self.covariates or "1")

    @property
    def logged(self) -> Flags:
        """Flag the series whose logs are modelled."""
        if isinstance(self.log, bool):
            return np.full(len(self.names), self.log)
        return np.isin(self.names, self.log)

    @property
    def scales_priors(self) -> bool:
        """Whether the priors follow the series' sds. The study's bare model has them as given."""
        return bool(self.standardize or self.subject_means)

    @property
    def kernel_priors(self) -> Priors:
        """The priors, with whole degrees of freedom."""
        beyond = np.array([len(self.names), 0])
        pairs = self.lasso_prior, self.ridge_prior, self.spread_prior
        wisharts = beyond + self.noise_prior, beyond + self.covariance_prior
        return Priors._make(
            np.array(each, float) for each in (*pairs, *wisharts, self.location_sd, 1)
        )

    def kinds(self) -> dict[str, Kind]:
        own = {self.subject: Kind.ID, self.time: Kind.DATE}
        own |= dict.fromkeys(self.within, Kind.PERIOD)
        # A day's number may also be a covariate, and is then read as one.
        return own | formula_kinds(self.covariate_text) | dict.fromkeys(self.names, Kind.NUMBER)

    def _definition(self) -> Definition:
        from jaxbayes_kernels.var.numpyro_model import var_model, var_start

        settings = self.lags, self.subject_means
        return Definition(var_model(*settings), var_start(*settings))

    def _set_pair(self, name: str, meaning: str, low: float) -> None:
        self._set(**{name: number_pair(name, getattr(self, name), meaning, low)})

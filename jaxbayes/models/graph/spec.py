"""The arguments of the two graph models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from jaxbayes.data.columns import Kind
from jaxbayes.errors import InputError, listing, number_pairs, require_between
from jaxbayes.models.base import TableSpecification


@dataclass(frozen=True, kw_only=True)
class GraphSpec(TableSpecification):
    """The arguments that both models take."""

    samplers: ClassVar = ("gibbs",)
    item_kind: ClassVar[Kind]

    columns: Sequence[str] | None = None
    s: float = 0.01
    t: float = 0.01
    valid: Mapping[str, Sequence[float]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        require_between("s", self.s, 0, 1e4)
        require_between("t", self.t, 1e-11, 1e4)
        valid = number_pairs("valid", self.valid, "items to (lowest, highest)")
        if backwards := [name for name, (low, high) in valid.items() if not low < high]:
            raise InputError(f"The valid range of {listing(backwards)} must run from low to high.")
        self._set(s=float(self.s), t=float(self.t), valid=valid)
        if self.columns is not None:
            if isinstance(self.columns, str) or not np.iterable(self.columns):
                raise InputError(f"columns must be a list of names, not {self.columns!r}.")
            names = pd.Index([str(name) for name in self.columns])
            if names.has_duplicates:
                raise InputError(f"columns lists {listing(names[names.duplicated()])} twice.")
            self._set(columns=tuple(names))

    @property
    def cluster_column(self) -> str | None:
        """Name the column of clusters, if the model has one."""
        return getattr(self, "cluster", None)

    def kinds(self) -> dict[str, Kind]:
        kinds = dict.fromkeys(self.columns or (), self.item_kind)
        kinds |= {name: Kind.NUMBER for name in self.valid if name in kinds or not self.columns}
        return kinds | dict.fromkeys(filter(None, [self.cluster_column]), Kind.LABEL)

    def measured_kinds(self) -> dict[str, Kind]:
        return {name: kind for name, kind in self.kinds().items() if name not in self.valid}


@dataclass(frozen=True, kw_only=True)
class GaussianSpec(GraphSpec):
    """The arguments of `GaussianGraph`."""

    item_kind: ClassVar = Kind.NUMBER

    adaptive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_flags("adaptive")


@dataclass(frozen=True, kw_only=True)
class CopulaSpec(GraphSpec):
    """The arguments of `CopulaGraph`."""

    item_kind: ClassVar = Kind.ORDERED

    cluster: str | None = None
    kappa: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kappa is not None:
            require_between("kappa", self.kappa, 1e-9, 1e4)
            self._set(kappa=float(self.kappa))
        self._set(cluster=None if self.cluster is None else str(self.cluster))
        if self.cluster in (self.columns or ()):
            raise InputError(f"{self.cluster!r} cannot be both the cluster and one of the columns.")

"""One exact sampler for smooth posteriors, which picks its method in warm-up."""

from jaxbayes_kernels.smooth.pilot import smooth_sampler
from jaxbayes_kernels.smooth.target import SmoothData, Target, pad_rows

__all__ = ["SmoothData", "Target", "pad_rows", "smooth_sampler"]

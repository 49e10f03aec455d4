"""Samplers as pure JAX functions on arrays."""

from jaxbayes_kernels.contract import Block, Kernel, Pilot, Record

__all__ = ["Block", "Kernel", "Pilot", "Record"]

"""Samplers as pure JAX functions on arrays."""

from jaxbayes_kernels.contract import Block, Kernel, Record

__all__ = ["Block", "Kernel", "Record"]

"""Benchmarks of jaxbayes beside its peers: the `jaxbayes-bench` command."""

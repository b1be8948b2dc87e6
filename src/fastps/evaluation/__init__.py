"""Metrics, and the protocols of public benchmarks."""

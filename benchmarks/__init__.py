"""Benchmarks of the ops and of whole features: see docs/benchmarks.md."""

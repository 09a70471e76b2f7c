"""Timings of pmlik beside its peers. Run with `python -m tests.benchmarks`."""

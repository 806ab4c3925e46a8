"""The measurements behind docs/benchmarks.md. `python -m benchmarks --help` says how to take them."""

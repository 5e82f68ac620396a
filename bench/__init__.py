"""Benchmarks. Run each from the clone as `.venv/bin/python -m bench.NAME`."""

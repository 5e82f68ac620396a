"""Checks of everything that Harken depends on. `python -m harken.doctor` prints the findings as JSON."""

"""Servers, test doubles and helpers for the tests and benchmarks."""

"""The resident: the always-running process that supervises triggers, surfaces and the worker."""

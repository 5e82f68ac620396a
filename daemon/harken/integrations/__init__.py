"""One package for each external system.

The entry modules of a package are `trigger` and `surface`, which the resident loads, and `operations`, which the worker
loads. A package's `__init__.py` imports nothing, so that each process pays only for its own entry modules.
"""

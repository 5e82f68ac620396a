"""Harken, a personal assistant daemon."""

import sys

# httpx loads its own command line, with click, rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

__version__ = "0.1.0"

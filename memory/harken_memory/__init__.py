"""Scoped memory on SQLite, as a standalone async library.

`database` and `fts_tokenizer` must be importable without numpy, so the exported names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harken_memory.memory import Memories
    from harken_memory.records import Memory, Refused

__all__ = ["Memories", "Memory", "Refused"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("harken_memory.memory" if name == "Memories" else "harken_memory.records"), name)

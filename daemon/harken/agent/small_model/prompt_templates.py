"""The prompts that only a small model gets. They are Markdown files beside this module."""

import re
from functools import cache
from pathlib import Path


@cache
def read_prompt(name: str) -> str:
    """Return the stripped text of prompts/`name`.md."""
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text("utf-8").strip()


def read_prompt_prefix(name: str) -> str:
    """Return the prompt `name` up to its first placeholder, which is the part that a server can cache."""
    return re.split(r"(?<!\{)\{\w", read_prompt(name))[0].format()

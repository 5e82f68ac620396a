"""Load the prompts, which are Markdown files beside this module, and fence untrusted text in them."""

import re
from functools import cache
from pathlib import Path


@cache
def read_prompt(name: str) -> str:
    """Return the stripped text of prompts/`name`.md."""
    return (Path(__file__).with_name("prompts") / f"{name}.md").read_text("utf-8").strip()


def fence_untrusted(text: str) -> str:
    """Wrap `text` in <outside> tags, and break any such tag within it.

    The fence is a hint to the model. The gate does not rely on it.
    """
    return "<outside>\n" + re.sub(r"(?i)<(/?outside)", r"< \1", text) + "\n</outside>"

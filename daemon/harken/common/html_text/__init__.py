"""Convert HTML to the text that a reader sees, with its structure in Markdown notation.

Mail, fetched pages, watched pages and feeds all use this converter. The resident never imports it.
"""

from harken.common.html_text.converter import convert_html, convert_tree, resolve_url, split_tree
from harken.common.html_text.styles import is_visible

__all__ = ["convert_html", "convert_tree", "is_visible", "resolve_url", "split_tree"]

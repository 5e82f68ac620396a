"""Render the model's Markdown. It may repeat untrusted text, so it cannot hide, link to or load anything."""

from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.padding import Padding
from rich.syntax import Syntax

from harken.common import urls

# Links, images, HTML and entities stay literal. An entity could encode a bidirectional control character.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["link", "image", "autolink", "reference", "entity"])


class _LeftAlignedHeading(Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _IndentedCodeBlock(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


def _has_hidden_link(inline: Token) -> bool:
    """Return whether removing the markup of `inline` would join its text into a link, as in `a**.**com`."""
    rendered_text = "".join("\n" if "break" in child.type else child.content for child in inline.children or ())
    if rendered_text == inline.content:
        return False
    return not urls.find_link_keys(rendered_text) <= urls.find_link_keys(inline.content)


class SafeMarkdown(Markdown):
    """A Rich renderable for `text` in which links, images, HTML and entities appear literally."""

    elements: ClassVar = {
        **Markdown.elements,
        "heading_open": _LeftAlignedHeading,
        "fence": _IndentedCodeBlock,
        "code_block": _IndentedCodeBlock,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in self.parsed:
            if token.children and _has_hidden_link(token):
                token.children = [Token("text", "", 0, content=token.content)]
            for child in token.children or ():
                if child.type == "softbreak":  # In a chat, a newline is intentional.
                    child.type = "hardbreak"

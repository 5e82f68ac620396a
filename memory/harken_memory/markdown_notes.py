"""Split Markdown into notes, each with the headings and parent items that give it its meaning."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from harken_memory.records import Refused

MAX_NESTING = 100  # Token levels. A list level takes two.

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?\n(?:---|\.\.\.)[ \t]*(?=\n|\Z)", re.S)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_TASK_BOX = re.compile(r"\[([ xX])\]\s+")
_TASK_SUFFIXES = {None: "", True: " (done)", False: " (not done)"}
_SEPARATOR_LINE = re.compile(r"^[-=_*§~`|: ]*$", re.M)
_BOLD_LINE = re.compile(r"(\*\*|__)([^*_\n]+)\1:?")
_SENTENCE_ENDINGS = (".", "!", "?", "。")
_LIST_TYPES = ("bullet_list", "ordered_list")
_BOLD_HEADING_LEVEL = 7


@dataclass(frozen=True)
class Note:
    """One list item, paragraph, table row or code block of a Markdown document."""

    line_number: int
    text: str
    context: tuple[str, ...] = ()  # Outermost first.
    is_exported: bool = False  # `text` is the unparsed source of a list item that ends with a comment of details.
    is_checked: bool | None = None  # The state of its task box, or None if it has none.

    def format_text(self) -> str:
        """Return the text with its context before it, and the state of its task box after it."""
        text = self.text + _TASK_SUFFIXES[self.is_checked]
        return f"{' > '.join(self.context)}: {text}" if self.context else text


def read_notes(source: str) -> Iterator[Note]:
    """Yield a note for each list item, paragraph, table row and code block. Raise Refused if nested too deeply."""
    lines = _LINE.findall(source)
    text = source.replace("\r\n", "\n").replace("\r", "\n")
    if front_matter := _FRONT_MATTER.match(text):
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable("table").disable("inline")
    tokens = parser.parse(text)
    for token in tokens:
        if token.level >= MAX_NESTING - 1 and token.map:  # The parser would drop the content.
            raise Refused(f"Line {token.map[0] + 1}: Lists are nested more than {MAX_NESTING // 2 - 2} levels deep.")
    yield from _NoteReader(lines).read_blocks(SyntaxTreeNode(tokens).children, ())


class _NoteReader:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def read_blocks(self, blocks: Sequence[SyntaxTreeNode], outer_context: tuple[str, ...]) -> Iterator[Note]:
        headings: dict[int, str] = {}
        list_title = ""
        for block, next_block in zip(blocks, [*blocks[1:], None], strict=False):
            level, title = _parse_heading(block, next_block)
            if level:
                headings = {outer_level: text for outer_level, text in headings.items() if outer_level < level}
            context = (*outer_context, *filter(None, [*headings.values(), list_title]))
            list_title = ""
            if level:
                headings[level] = _format_title(title)
                is_section_empty = next_block is None or (
                    next_block.type == "heading" and int(next_block.tag[1]) <= level
                )
                if is_section_empty and level > 1 and title:
                    yield Note(_get_line_number(block), title, context)
            elif block.type == "paragraph" and _is_title_of(block, next_block):
                text = _get_text(block)
                list_title = _format_title(text)
                if not text.endswith(":"):
                    yield Note(_get_line_number(block), text, context)
            else:
                yield from self._read_block(block, context)

    def _read_block(self, block: SyntaxTreeNode, context: tuple[str, ...]) -> Iterator[Note]:
        if block.type in _LIST_TYPES:
            for item in block.children:
                yield from self._read_item(item, context)
        elif block.type == "blockquote":
            yield from self.read_blocks(block.children, context)
        elif block.type == "table":
            yield from _read_table(block, context)
        elif block.type in ("fence", "code_block"):
            if block.content.strip():
                yield Note(_get_line_number(block), block.content.strip(), context)
        elif block.type != "hr":
            line_number = _get_line_number(block)
            for text in _SEPARATOR_LINE.split(_get_text(block)):
                if text.strip():
                    yield Note(line_number + text.startswith("\n"), text.strip(), context)
                line_number += text.count("\n")

    def _read_item(self, item: SyntaxTreeNode, context: tuple[str, ...]) -> Iterator[Note]:
        if exported_text := self._find_exported_text(item):
            yield Note(_get_line_number(item), exported_text, is_exported=True)
            return
        blocks = item.children
        if blocks and blocks[0].type == "paragraph":
            text = _get_text(blocks[0])
            is_checked = None
            if box := _TASK_BOX.match(text):
                text = text[box.end() :]
                is_checked = box[1] != " "
            blocks = blocks[1:]
            is_only_title = is_checked is None and bool(blocks) and text.rstrip("*_").endswith(":")
            if text and not is_only_title:
                yield Note(_get_line_number(item), text, context, is_checked=is_checked)
            if text:
                context = (*context, _format_title(text + _TASK_SUFFIXES[is_checked]))
        yield from self.read_blocks(blocks, context)

    def _find_exported_text(self, item: SyntaxTreeNode) -> str:
        if item.level != 1 or item.map is None:
            return ""
        source = "".join(self._lines[slice(*item.map)])
        if not source.rstrip().endswith("} -->"):
            return ""
        if source.endswith("\r"):  # Otherwise a lone CR is part of the exported text.
            source = source.replace("\r", "\n")
        unindented = source.replace("\r\n", "\n").replace("\n  ", "\n").replace("\r  ", "\r")
        return re.sub(r"\A\s*\S+\s+", "", unindented).rstrip()


def _get_line_number(block: SyntaxTreeNode) -> int:
    return block.map[0] + 1 if block.map else 0


def _get_text(block: SyntaxTreeNode) -> str:
    source = block.children[0].content if block.children else block.content
    return "\n".join(line.strip() for line in _COMMENT.sub("", source).strip().split("\n"))


def _format_title(text: str) -> str:
    bold = _BOLD_LINE.fullmatch(text)
    return " ".join((bold[2] if bold else text).split()).removesuffix(":")


def _parse_heading(block: SyntaxTreeNode, next_block: SyntaxTreeNode | None) -> tuple[int, str]:
    """Return the level and text of a heading, or of a bold line that serves as one. The level is 0 for other blocks."""
    if block.type == "heading":
        return int(block.tag[1]), _get_text(block)
    text = _get_text(block) if block.type == "paragraph" and next_block else ""
    if _BOLD_LINE.fullmatch(text) and not text.rstrip("*_").endswith(_SENTENCE_ENDINGS):
        return _BOLD_HEADING_LEVEL, text
    return 0, ""


def _is_title_of(paragraph: SyntaxTreeNode, next_block: SyntaxTreeNode | None) -> bool:
    """Return whether `paragraph` is the title of `next_block`, as in "Never give her:" before a list."""
    text = _get_text(paragraph)
    if next_block is None or next_block.type in ("heading", "hr") or _SEPARATOR_LINE.search(text):
        return False
    is_label = "\n" not in text and not text.endswith(_SENTENCE_ENDINGS)
    return text.endswith(":") or (is_label and next_block.type in _LIST_TYPES)


def _read_table(table: SyntaxTreeNode, context: tuple[str, ...]) -> Iterator[Note]:
    header, *rows = (row for section in table.children for row in section.children)
    column_names = [_get_text(cell) for cell in header.children]
    for row in rows:
        cells = zip(column_names, map(_get_text, row.children), strict=True)
        text = "; ".join(f"{name}: {value}" if name else value for name, value in cells if value)
        if text:
            yield Note(_get_line_number(row), text, context)

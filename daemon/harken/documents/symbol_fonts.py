"""Convert text in symbol fonts, which draw other glyphs for Latin character codes, to Unicode."""

from harken.documents.document import format_marker

_PRIVATE_USE_OFFSET = 0xF000  # Office also stores the code 0x6D of a symbol font as U+F06D.

_SYMBOL_RANGES = {
    0x20: " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
    0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪",
    0xF1: "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
}
_RANGES_BY_FONT = {
    "symbol": _SYMBOL_RANGES,
    "wingdings": {
        0x4A: "☺😐☹",
        0x6C: "●❍■☐☐☐☐",
        0x78: "☒",
        0xA1: "○",
        0xA7: "▪☐",
        0xD8: "➢",
        0xDF: "←→↑↓",
        0xE8: "➔",
        0xFB: "✗✓☒☑",
    },
    "wingdings 2": {0x4F: "✗✓☒☑☒☒", 0xA3: "☐"},
    "wingdings 3": {},
    "webdings": {0x61: "✓", 0x63: "☐", 0x72: "✗"},
}
_CHARACTERS_BY_FONT = {
    font: {code: character for start, characters in ranges.items() for code, character in enumerate(characters, start)}
    for font, ranges in _RANGES_BY_FONT.items()
}


def is_symbol_font(font: str) -> bool:
    """Return whether `font` is a symbol font whose characters this module can convert to Unicode."""
    return font.lower() in _CHARACTERS_BY_FONT


def find_character(code: int, font: str) -> str | None:
    """Return the character that `font` draws for the 8-bit `code`, if it is known."""
    return _CHARACTERS_BY_FONT.get(font.lower(), {}).get(code)


def convert_symbol(code: int, font: str) -> str:
    """Return the character that `font` draws for the 8-bit `code`, or a marker if that is not known."""
    return find_character(code, font) or format_marker("symbol", f"{font} {code:02X}")


def convert_symbols(text: str, font: str, *, private_use_only: bool = False) -> str:
    """Return `text` as `font` draws it. With `private_use_only`, `font` applies only to U+F020 to U+F0FF."""
    if not is_symbol_font(font):
        return text
    characters = []
    for character in text:
        code = ord(character)
        if 0x20 <= code - _PRIVATE_USE_OFFSET <= 0xFF:
            code -= _PRIVATE_USE_OFFSET
        elif private_use_only or code > 0xFF or character.isspace():
            characters.append(character)
            continue
        characters.append(" " if code == 0x20 else convert_symbol(code, font))
    return "".join(characters)

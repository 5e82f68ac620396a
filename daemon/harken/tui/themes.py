"""The dark and light themes. Text refers to their variables, so switching themes needs no reload."""

from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as RichTheme
from textual.color import Color
from textual.theme import Theme


def _build_theme(name: str, *, muted: str, line: str, cursor: str, **colors: str) -> Theme:
    background = colors["background"]
    primary = colors["primary"]
    foreground = colors["foreground"]
    variables = {
        "muted": muted,
        "line": line,
        "cursor": cursor,
        "footer-background": colors["surface"],
        "footer-key-foreground": primary,
        "footer-description-foreground": muted,
        "block-cursor-background": cursor,
        "block-cursor-foreground": foreground,
        "input-selection-background": f"{primary} 35%",
        "scrollbar": line,
        "scrollbar-hover": muted,
        "scrollbar-active": primary,
        "button-focus-text-style": "bold",
        **dict.fromkeys(
            ("scrollbar-background", "scrollbar-background-hover", "scrollbar-background-active"), background
        ),
        # Textual shifts a theme's colours a little as it derives their shades.
        **colors,
    }
    return Theme(name, dark=name == "dark", variables=variables, **colors)  # type: ignore[arg-type]


DARK = _build_theme(
    "dark",
    background="#14161d",
    surface="#1c1f29",
    panel="#272b38",
    foreground="#dcdfe8",
    muted="#939bb0",
    line="#363c4e",
    cursor="#2a3453",
    primary="#8fb0ff",
    secondary="#6fd0dc",
    accent="#cfa8ff",
    success="#84d6a0",
    warning="#f2c572",
    error="#ff8f8f",
)
LIGHT = _build_theme(
    "light",
    background="#fbfaf7",
    surface="#f1efe9",
    panel="#e5e2da",
    foreground="#272b36",
    muted="#5d6373",
    line="#cfccc2",
    cursor="#dde5fa",
    primary="#2d55c2",
    secondary="#0b6d7c",
    accent="#7840bd",
    success="#1a7040",
    warning="#8c5700",
    error="#b92b35",
)

# Rich renders Markdown in the eight ANSI colors, which `build_terminal_theme` maps to a theme's colors.
MARKDOWN = RichTheme(
    {
        **dict.fromkeys(("markdown.h1", "markdown.h2", "markdown.h3", "markdown.h4"), "bold blue"),
        **dict.fromkeys(("markdown.item.bullet", "markdown.item.number"), "blue"),
        **dict.fromkeys(("markdown.hr", "markdown.table.border"), "bright_black"),
        "markdown.code": "cyan",
        "markdown.code_block": "none",
        "markdown.block_quote": "italic",
        "markdown.table.header": "bold",
    }
)


def build_terminal_theme(theme: Theme) -> TerminalTheme:
    """Return the ANSI palette that has the colors of `theme`."""
    names = ("muted", "error", "success", "warning", "primary", "accent", "secondary", "foreground", "background")
    *ansi_colors, background = (Color.parse(theme.variables[name]).rgb for name in names)
    return TerminalTheme(background, ansi_colors[-1], ansi_colors)

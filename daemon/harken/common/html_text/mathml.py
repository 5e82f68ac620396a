"""Write MathML in linear notation, such as (a+b)/2 or x^2."""

import re

from selectolax.lexbor import LexborNode

from harken.common.html_text.styles import is_visible

MAX_DEPTH = 40  # Deeper elements are written as their tokens, with spaces between them.

_UNRENDERED_TAGS = frozenset({"annotation", "annotation-xml", "mphantom"})
# By tag and operand count. The spaces keep a neighbouring number out of a fraction or an exponent.
_TEMPLATES = {
    ("mfrac", 2): " {}/{} ",
    ("mroot", 2): " {}^(1/{}) ",
    ("msup", 2): " {}^{} ",
    ("mover", 2): " {}^{} ",
    ("msub", 2): " {}_{} ",
    ("munder", 2): " {}_{} ",
    ("msubsup", 3): " {}_{}^{} ",
    ("munderover", 3): " {}_{}^{} ",
}
_SEPARATORS = {"mtable": "; ", "mtr": ", ", "mfenced": ", ", "mmultiscripts": " "}


def convert_mathml(element: LexborNode, depth: int = 0) -> str:
    """Return the formula in `element` as one line."""
    tag = element.tag or ""
    if tag in _UNRENDERED_TAGS or not is_visible(element):
        return ""
    if depth > MAX_DEPTH:
        return element.text(separator=" ")
    if tag == "mspace":
        return " "
    operands = []
    for child in element.iter(include_text=True):
        if child.is_element_node:
            operands.append(convert_mathml(child, depth + 1))
        elif child.is_text_node and child.text().strip():
            operands.append(child.text())
    if tag == "mfrac" and re.fullmatch(r"0[a-z]*", element.attributes.get("linethickness") or ""):
        return " over ".join(map(_parenthesize_operand, operands))  # a binomial coefficient
    if template := _TEMPLATES.get((tag, len(operands))):
        return template.format(*map(_parenthesize_operand, operands))
    text = _SEPARATORS.get(tag, "").join(operands)
    if tag == "msqrt":
        return f"√({text.strip()})"
    return f"({text.strip()})" if tag in ("mtable", "mfenced") else text


def _parenthesize_operand(operand: str) -> str:
    operand = operand.strip()
    return operand if re.fullmatch(r"[\d.]+|.|\([^()]*\)", operand) else f"({operand})"

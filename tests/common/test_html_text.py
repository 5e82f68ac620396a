import random
import re

import pytest

from harken.common.html_text import convert_html


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<table><tr><td>Lamp<td>3<td>19.50</table>", "| Lamp | 3 | 19.50 |"),
        ("<table><tr><th>Day<th>In<th>Out<tr><td>Mon<td><td>7</table>", "| Day | In | Out |\n| Mon |  | 7 |"),
        ("<table><tr><td>a<td>b<td>c<tr><td colspan=2>Sum<td>9</table>", "| a | b | c |\n| Sum |  | 9 |"),
        ("<table><tr><td rowspan=2>Mon<td>9:00<tr><td>11:00</table>", "| Mon | 9:00 |\n| Mon | 11:00 |"),
        ("<table><tr><td>&nbsp;<td>Tax<td> <td>4|5<tr><td><td></table>", r"| Tax | 4\|5 |"),
        ("<table><tr><td>Lamp<br>white<td><p>19.50</table>", "| Lamp; white | 19.50 |"),
        ("<table><tr><td><td><h1>Order</h1><table><tr><td>a<td>1</table><td>Ad</table>", "# Order\n\n| a | 1 |\nAd"),
        ("<table><tr><td><table><tr><td>Lamp</table><td><table><tr><td>19.50</table></table>", "| Lamp | 19.50 |"),
        ("<table><tr><td>a<br>b<br>c<br>d<br>e<td>Ad</table>", "a\nb\nc\nd\ne\nAd"),
        ("<ol start=4><li>a<ul><li>b</ul><li value=9>c<li>d</ol>", "4. a\n   - b\n9. c\n10. d"),
        ("<ol reversed><li>a<li>b</ol><ol type=A><li>c</ol><ol type=i start=4><li>d", "2. a\n1. b\n\nA. c\n\niv. d"),
        ("<h2>Terms</h2>one<br>two<div>three</div>", "## Terms\n\none\ntwo\nthree"),
        ("<pre>if a:\n    b</pre><p>c\n  d</p>", "if a:\n    b\n\nc d"),
        ('<del>30</del> <span style="text-decoration: line-through">25</span> 20', "~~30~~ ~~25~~ 20"),
        ("10<sup>3</sup> CO<sub>2</sub> x<sup>n+1</sup>", "10³ CO₂ x^(n+1)"),
        ('<a href="../pay?a=1">Pay <img alt="now"></a>', "[Pay [image: now]](https://shop.example/pay?a=1)"),
        ('<a href="mailto:a@b.example">a@b.example</a> <a href="#top">Top</a>', "a@b.example Top"),
        (
            '<base href="https://cdn.example/x/"><a href="y">y!</a><a href="http://[">z</a>',
            "[y!](https://cdn.example/x/y)z",
        ),
        ("<blockquote>a<blockquote>b</blockquote></blockquote>c", "> a\n>\n> > b\n\nc"),
        ('<div style="display:flex"><span>2</span><span>45</span></div>', "2 45"),
        ("<input type=checkbox checked>Milk <select><option>S<option selected>M</select>", "[x] Milk S / M (selected)"),
        ('<p hidden>a</p><div style="DISPLAY: none !important">b</div><!-- c --><style>d</style>e', "e"),
        ("Offer &zwnj;&nbsp;&zwnj;&nbsp;&#847; in&shy;side", "Offer inside"),
        ("<p>a</p></body></html><p>b</p>", "a\n\nb"),
        ('Mug<span style="float:right">6</span><span style="display:inline-flex">8.50</span>', "Mug 6 8.50"),
        ('<b style="display:inline-block">6</b>8<i style="padding-left:1em">50</i>', "6 8 50"),
        ("<style>a:bad(){float:left} @media all{.c{float:left}}</style><b class=c>6</b>8", "6 8"),
        ("<style>.row{display:flex}</style><p class=row><span>6</span><span>8</span>", "6 8"),
        ('<span style="float:left">W</span>inter <b style="float:none;margin-left:0">1</b>5', "Winter 15"),
        ('<a href="/track"><img src="t.png" alt=""></a>', "[[image]](https://shop.example/track)"),
        ('<a href="/cart" aria-label="Cart"><svg></svg></a>', "[Cart](https://shop.example/cart)"),
        ('<a href="/a"></a><a href="/b"><img hidden></a><a href="javascript:f()"><img></a>', ""),
        ("2<math><mfrac><mn>3</mn><mn>4</mn></mfrac></math> cups", "2 3/4 cups"),
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msqrt><mn>2</mn></msqrt></mfrac>", "(a+1)/(√(2))"),
        ("<math><semantics><msup><mn>10</mn><mn>3</mn></msup><annotation>10^3</annotation></semantics>", "10^3"),
        ("", ""),
    ],
)
def test_structure_is_kept(html, expected):
    assert convert_html(html, "https://shop.example/cart/view") == expected


@pytest.mark.parametrize("tag", ["<font>", "<blockquote>", "<ul><li>", "<table><tr><td>", "<s>", "<math><mrow>"])
def test_deep_nesting_loses_no_text(tag):
    assert convert_html(f"{tag}x " * 1500).count("x") == 1500


def test_random_markup_neither_loses_nor_joins_values():
    generator = random.Random(15)
    tags = ["<td>", "<th colspan=2>", "<li>", "<p>", "<div>", "<br>", "<h3>", "<blockquote>", "<dd>"]
    structure = ["<table>", "<tr>", "</table>", "<ul>", "</ul>", "<b>", "<s>", "<pre>", ""]
    for _ in range(200):
        values = [f"v{number}v" for number in range(generator.randint(1, 25))]
        html = "".join(f"{generator.choice(structure)}{generator.choice(tags)}<div>{value}</div>" for value in values)
        assert sorted(re.findall(r"\w+", convert_html(html))) == sorted(values), html

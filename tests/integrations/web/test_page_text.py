import codecs

import pytest

from harken.common.errors import HarkenError
from harken.integrations.web.html_extraction import REST_HEADING, extract_text
from tests.support.model import call_operation

URL = "https://town.example/pool"


def test_main_content_precedes_the_rest_and_nothing_is_lost():
    html = b"<title>Pool</title><a href=/>Home</a><main><table><tr><td>Sat<td>9-17</table></main><p>Closed today"
    expected = f"Title: Pool\n\n| Sat | 9-17 |\n\n{REST_HEADING}\n\n[Home](https://town.example/)\n\nClosed today"
    assert extract_text(html, "text/html", URL) == expected


def test_navigation_follows_a_page_without_main_element():
    assert extract_text(b"<nav>Menu</nav><p>Open</p>", "", URL) == f"Open\n\n{REST_HEADING}\n\nMenu"


@pytest.mark.parametrize(
    ("content", "content_type", "expected"),
    [
        ("<p>“5 €”".encode("cp1252"), "text/html; charset=ISO-8859-1", "“5 €”"),
        ("<meta charset=gb2312><p>朱镕基".encode("gbk"), "text/html", "朱镕基"),
        ('<meta charset="koi8-r"><p>Привет'.encode(), "text/html; charset=utf-8", "Привет"),
        (codecs.BOM_UTF16_BE + "<p>Grüße".encode("utf-16-be"), "text/html; charset=latin1", "Grüße"),
        (b'{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
    ],
)
def test_declared_charset_is_used(content, content_type, expected):
    assert extract_text(content, content_type, URL) == expected


def test_guessed_encoding_is_named():
    text = extract_text("<p>Бассейн закрыт до понедельника".encode("cp1251"), "text/html", URL)
    assert "cp1251" in text and "Бассейн" in text


def test_binary_content_is_rejected():
    with pytest.raises(HarkenError, match="image/png"):
        extract_text(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png", URL)


@pytest.mark.parametrize("padding", ["", "<!-- padding -->" * 5000], ids=["in process", "in a child"])
def test_fetch_url_reads_a_fragment(environment, padding):
    environment.site.pages["/hours"] = f"<p>Open until 18:00</p>{padding}"
    url = f"{environment.site.url}/hours"
    (result,) = environment.list_results(environment.run_request(call_operation("fetch_url", url=url), text=url))
    assert "Open until 18:00" in result

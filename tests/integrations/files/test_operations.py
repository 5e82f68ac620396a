"""Reading, listing and searching files, through the daemon."""

import os
import re

import pytest

from harken.common.text_decoding import decode_text
from harken.operations.path_policy import OUTSIDE_ROOTS_REASON
from harken.store.step_types import ResultCode
from tests.support.documents import (
    SCAN_WITH_STAMP,
    build_annotated_pdf,
    build_pdf,
    build_word_document,
    build_workbook,
    serialize_document,
)
from tests.support.model import call_operation
from tests.support.steps import list_result_codes


def run_operation(environment, name, **arguments):
    (result_text,) = environment.list_results(environment.run_request(call_operation(name, **arguments)))
    return result_text


def assert_no_match(environment, **arguments):
    """Run `search_files`, assert that it reports no match, and return the notes below its first line."""
    run = environment.run_request(call_operation("search_files", **arguments))
    assert list_result_codes(environment.harken, run) == [ResultCode.NO_MATCHES]
    return environment.list_results(run)[0].split("\n")[1:]


@pytest.fixture(scope="module", autouse=True)
def create_documents(environment):
    environment.write_file("Documents/shelf/lease.pdf").write_bytes(build_pdf("The deposit is 900"))
    environment.write_file("Documents/shelf/letter.docx").write_bytes(
        serialize_document(build_word_document("About the Deposit."))
    )
    environment.write_file("Documents/shelf/costs.xlsx").write_bytes(
        serialize_document(build_workbook(May=[["deposit", 900]]))
    )
    environment.write_file("Documents/shelf/broken.pdf", "%PDF-1.4")
    os.utime(environment.write_file("Documents/shelf/Deposit notes.txt", "x" * 1500), (0, 1_700_000_000))


def test_documents_are_extracted_from_files_and_urls(environment):
    assert run_operation(environment, "read_file", path="~/Documents/shelf/lease.pdf") == "ok: The deposit is 900"
    broken_result = run_operation(environment, "read_file", path="~/Documents/shelf/broken.pdf")
    assert broken_result.startswith("failed") and re.search(r"broken\.pdf.*damaged", broken_result)
    environment.site.pages["/terms"] = (200, {"Content-Type": "application/octet-stream"}, build_pdf("Terms"))
    assert run_operation(environment, "fetch_url", url=f"{environment.site.url}/terms") == "ok: Terms"


def test_listing_includes_sizes_and_dates(environment):
    rows = run_operation(environment, "list_files", path="~/Documents/shelf", newest_first=True).splitlines()
    assert rows[-1] == "Deposit notes.txt\t1.5 kB\t2023-11-14 23:13"
    assert run_operation(environment, "list_files", path="~/Documents/shelf").startswith("ok: broken.pdf\t8 B\t")


def test_search_ranks_name_matches_before_content_matches(environment):
    search_result = run_operation(environment, "search_files", query="DEPOSIT")
    assert search_result.startswith("ok: ~/Documents/shelf/Deposit notes.txt")
    assert all(passage in search_result for passage in ("The deposit is 900", "About the Deposit.", "deposit,900"))
    assert re.search(r"1 file\b.*broken\.pdf", search_result)
    assert run_operation(environment, "search_files", query="*.pdf 900").count("The deposit is 900") == 1
    limited_result = run_operation(environment, "search_files", query="deposit", limit=2)
    assert len([line for line in limited_result.split("\n") if "\t" in line]) == 2
    assert "`limit`" in limited_result and "`limit`" not in search_result
    assert environment.harken.execute_sql("SELECT mark FROM threads ORDER BY id DESC LIMIT 1") != [(None,)]


def test_guessed_encoding_is_reported_and_can_be_overridden(environment):
    content = "Tür;Größe\nflap;2\n".encode("cp850")
    guessed_encoding = decode_text(content).encoding
    environment.write_file("Documents/legacy/stock.csv").write_bytes(content)
    path = "~/Documents/legacy/stock.csv"
    assert guessed_encoding in run_operation(environment, "read_file", path=path)
    assert run_operation(environment, "read_file", path=path, encoding="cp850").rstrip() == "ok: Tür;Größe\nflap;2"
    assert guessed_encoding in run_operation(environment, "search_files", query="flap", path="~/Documents/legacy")


def test_search_reports_coverage_gaps(environment):
    environment.write_file("Documents/gaps/old.txt").write_bytes("Größe".encode("cp850"))
    environment.write_file("Documents/gaps/scan.pdf").write_bytes(build_annotated_pdf(SCAN_WITH_STAMP, []))
    environment.write_file("Documents/gaps/cut.docx", "PK\x03\x04")
    environment.write_file("Documents/gaps/photo.jpg", "x")
    environment.write_file("Documents/gaps/.notes/a.txt", "Größe")
    notes = assert_no_match(environment, query="Größe", path="~/Documents/gaps")
    expected_patterns = ["cut.docx.*ZIP", "scan.pdf.*text layer", "old.txt", "1 media", "1 hidden"]
    assert all(re.search(pattern, note) for pattern, note in zip(expected_patterns, notes, strict=True))


def test_search_omits_files_that_read_file_denies_or_needs_approval_for(environment):
    withheld_paths = [
        "Elsewhere/a.txt",
        "Documents/app/.env",
        "Documents/app/server.pem",
        "Documents/app/credentials/a.txt",
    ]
    withheld_paths += ["Documents/diary/a.txt", "Documents/app/tax.csv", "Documents/unsearched/a.txt"]
    for path in [*withheld_paths, "Documents/app/open.txt"]:
        environment.write_file(path, "walrus")
    (environment.harken.documents / "link.txt").symlink_to(environment.harken.user_directory / withheld_paths[0])
    (environment.harken.documents / "linked").symlink_to(environment.harken.user_directory / "Elsewhere")
    environment.configure(
        '[[gate.deny]]\noperation = "read_file"\ntarget = "~/Documents/diary"\n[[gate.ask]]\ntarget = "tax.*"\n'
        '[[gate.deny]]\noperation = "search_files"\ntarget = "~/Documents/unsearched"\n'
    )
    for arguments in ({"query": "walrus"}, {"query": "*", "path": "~/Documents/app"}):
        search_result = run_operation(environment, "search_files", **arguments)
        assert [line for line in search_result.split("\n") if "\t" in line] == [search_result.split("\n")[0]]
        assert "open.txt" in search_result
        assert not any(name in search_result for name in ("a.txt", ".env", ".pem", "tax.csv", "diary", "unsearched"))
    assert_no_match(environment, query="walrus", path="~/Documents/diary")
    linked_result = run_operation(environment, "search_files", query="walrus", path="~/Documents/linked")
    assert linked_result.startswith("failed") and OUTSIDE_ROOTS_REASON in linked_result
    assert run_operation(environment, "search_files", query="a", path="~/.harken").startswith("denied")
    environment.configure('[[gate.ask]]\noperation = "read_file"')
    assert_no_match(environment, query="walrus")
    environment.configure()

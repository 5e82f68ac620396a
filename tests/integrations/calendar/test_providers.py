"""The calendar operations through each simulated provider, and through failures that any server can have."""

import httpx
import pytest

from harken.common.errors import HarkenError
from harken.operations.operation import Risk
from harken.security import secrets
from tests.support.caldav_proxy import PRINCIPAL_PATH, PROVIDERS, filter_responses, replace_text
from tests.support.radicale import build_ics

SERIES = """UID:choir
SUMMARY:Choir
DTSTART;TZID=Europe/London:19990104T180000
DTEND;TZID=Europe/London:19990104T190000
RRULE:FREQ=MONTHLY;BYDAY=1MO"""
SINGLE = "UID:vet\nSUMMARY:Vet\nDTSTART:20400307T080000Z\nDTEND:20400307T083000Z"
CHOIR_ROW = "Mon 05 Mar 2040 19:00 to 20:00 | Choir"
VET_ROW = "Wed 07 Mar 2040 09:00 to 09:30 | Vet"
RDATE_SERIES = "UID:fair\nSUMMARY:Fair\nDTSTART;VALUE=DATE:20390101\nRDATE;VALUE=DATE:20400320"


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_list_add_move_cancel_and_undo(session, provider):
    session.use_provider(provider)
    session.radicale.put_events("first", SERIES)
    session.radicale.put_events("second", SINGLE)
    assert await session.list_rows() == [CHOIR_ROW, VET_ROW]
    choir_id, vet_id = await session.list_ids()

    await session.call("add_event", title="Swim", start="9 march 3-4pm")
    contexts = [session.last_context]
    await session.call("change_event", id=choir_id, start="6 march")
    contexts.append(session.last_context)
    await session.call("change_event", id=vet_id, cancel=True)
    contexts.append(session.last_context)
    assert await session.list_rows() == [
        "Tue 06 Mar 2040 19:00 to 20:00 | Choir",
        "Fri 09 Mar 2040 15:00 to 16:00 | Swim",
    ]

    for context in contexts:
        await session.undo(context)
    assert await session.list_rows() == [CHOIR_ROW, VET_ROW]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_repeated_add_writes_once(session, provider):
    session.use_provider(provider)
    arguments = {"title": "Tea", "start": "friday 4pm", "guests": ["kim@example.com"]}
    await session.call("add_event", **arguments)
    write_count = len(session.proxy.list_writes())
    await session.call("add_event", session.last_context, **arguments)
    await session.call("add_event", **arguments)
    assert len(session.proxy.list_writes()) == write_count
    action = await session.assess("add_event", **arguments)
    assert action.risk is Risk.SENSITIVE
    assert ("may not tell" in action.preview) == ("announce_scheduling" not in PROVIDERS[provider])


def build_query(event_filter):
    return (
        '<c:calendar-query xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><prop><c:calendar-data/></prop>'
        f'<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{event_filter}'
        "</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"
    )


UID_QUERY = build_query('<c:prop-filter name="UID"><c:text-match>choir</c:text-match></c:prop-filter>')
RANGE_QUERY = build_query('<c:time-range start="20400301T000000Z" end="20400401T000000Z"/>')
OPEN_QUERY = build_query('<c:time-range end="20400401T000000Z"/>')
PRIVILEGES = '<propfind xmlns="DAV:"><prop><displayname/><current-user-privilege-set/></prop></propfind>'
NEW_PATH = "/me/home/new.ics"
# For each deviation, a request that a conforming client may send.
PROBES = {
    "require_bearer_token": ("GET", "/me/home/", "", {}),
    "ignore_if_none_match": ("PUT", "/me/home/first.ics", build_ics(SERIES), {"If-None-Match": "*"}),
    "omit_privileges": ("PROPFIND", "/me/home/", PRIVILEGES, {"Depth": "0"}),
    "announce_scheduling": ("OPTIONS", "/me/home/", "", {}),
    "reject_principal_depth": ("PROPFIND", PRINCIPAL_PATH, "", {"Depth": "1"}),
    "reject_uid_filter": ("REPORT", "/me/home/", UID_QUERY, {}),
    "require_event_end": ("PUT", NEW_PATH, build_ics("UID:new\nDTSTART:20400307T080000Z"), {}),
    "omit_challenge": ("PROPFIND", "/me/home/", "", {"Authorization": "Basic bWU6eA=="}),
    "match_first_occurrence": ("REPORT", "/me/home/", RANGE_QUERY, {}),
    "lose_zoned_event": ("PUT", NEW_PATH, build_ics(SERIES.replace("choir", "new")), {}),
    "limit_undated_query": ("REPORT", "/me/home/", UID_QUERY, {}),
    "weaken_put_etag": ("PUT", NEW_PATH, build_ics(SINGLE), {}),
    "reject_open_range": ("REPORT", "/me/home/", OPEN_QUERY, {}),
    "limit_rate": ("REPORT", "/me/home/", RANGE_QUERY, {}),
    "hide_principal": ("PROPFIND", "/", "", {"Depth": "0"}),
}


def test_each_deviation_changes_the_outcome_of_a_valid_request(session):
    assert set(PROBES) == {name for names in PROVIDERS.values() for name in names}
    session.radicale.put_events("first", SERIES)
    with httpx.Client(
        base_url=session.proxy.url, headers={"Authorization": "Basic bWU6cHc="}, trust_env=False
    ) as client:

        def get_outcome(handlers, method, path, body, headers):
            session.proxy.handlers = handlers
            response = client.request(method, path, content=body, headers=headers)
            is_stored = session.radicale.client.delete(NEW_PATH).is_success
            is_weak = response.headers.get("etag", "").startswith("W/")
            return response.status_code, response.text, response.headers.get("dav"), is_weak, is_stored

        for name, probe in PROBES.items():
            expected = get_outcome([], *probe)
            assert get_outcome([], *probe) == expected, name
            assert get_outcome([getattr(session.proxy, name)], *probe) != expected, name


@pytest.mark.parametrize("filter_behavior", ["supported", "empty", "rejected"])
async def test_yahoo_series_are_found_whatever_it_does_with_property_filters(session, filter_behavior):
    def handle_filter(request, forward):
        if "prop-filter" not in request.body or filter_behavior == "supported":
            return forward()
        return httpx.Response(400) if filter_behavior == "rejected" else filter_responses(forward(), lambda _: False)

    session.use_provider("yahoo")
    session.proxy.handlers.append(handle_filter)
    session.radicale.put_events("first", SERIES)
    session.radicale.put_events("second", RDATE_SERIES)
    assert await session.list_rows() == [CHOIR_ROW, "Tue 20 Mar 2040, all day | Fair"]


async def test_server_that_expands_series_gets_one_query(session):
    session.radicale.put_events("first", SERIES)
    assert await session.list_rows() == [CHOIR_ROW]
    assert [request.method for request in session.proxy.requests].count("REPORT") == 1


async def test_yahoo_rejected_password_is_reported(session):
    session.use_provider("yahoo")
    secrets.store_secret(session.home, "calendar.home", "wrong", in_file=True)
    with pytest.raises(HarkenError, match=r"`harken secret set calendar\.home`") as raised:
        await session.list_rows()
    assert not raised.value.is_transient


@pytest.mark.parametrize("path", ["/", PRINCIPAL_PATH, "/me/", "/me/home/", "/.well-known/caldav"])
async def test_discovery_starts_at_any_step(session, path):
    session.use_provider("icloud", path=path)
    session.radicale.put_events("second", SINGLE)
    assert await session.list_rows() == [VET_ROW]


@pytest.mark.parametrize("failure", ["ill-formed", "error", "truncated", "no data"])
async def test_invalid_resource_does_not_affect_other_resources(session, failure):
    def break_resource(request, forward):
        if request.path.endswith("first.ics") or (request.method == "REPORT" and failure == "error"):
            return httpx.Response(500)
        response = forward()
        if request.method != "REPORT":
            return response
        if failure == "truncated":
            entry = "<response><href>/me/home/</href><status>HTTP/1.1 507 Insufficient Storage</status></response>"
            response = filter_responses(response, lambda _: False)
            return replace_text(response, response.text.replace("</multistatus>", f"{entry}</multistatus>"))
        old, new = ("Choir", "Cho\x08ir") if failure == "ill-formed" else ("calendar-data", "other")
        return replace_text(response, response.text.replace(old, new))

    session.radicale.put_events("first", SERIES)
    session.radicale.put_events("second", SINGLE)
    session.proxy.handlers.append(break_resource)
    warning, row = await session.list_rows()
    assert "first.ics" in warning and row == VET_ROW


async def test_query_that_times_out_is_replaced_by_downloads(session, monkeypatch):
    send_request = httpx.AsyncClient.request

    async def time_out_on_report(client, method, *arguments, **options):
        if method == "REPORT":
            raise httpx.ReadTimeout("timed out")
        return await send_request(client, method, *arguments, **options)

    monkeypatch.setattr(httpx.AsyncClient, "request", time_out_on_report)
    session.radicale.put_events("second", SINGLE)
    assert await session.list_rows() == [VET_ROW]


async def test_unreadable_collection_does_not_affect_other_collections(session):
    session.radicale.create_collection("team")
    session.radicale.put_events("second", SINGLE)
    session.proxy.handlers.append(lambda request, forward: httpx.Response(403) if "team" in request.path else forward())
    warning, row = await session.list_rows()
    assert "team" in warning and row == VET_ROW


async def test_new_event_goes_to_the_default_collection_or_asks(session):
    arguments = {"title": "Swim", "start": "friday 3pm"}
    session.radicale.create_collection("personal")
    with pytest.raises(HarkenError, match="home:home, home:personal") as raised:
        await session.assess("add_event", **arguments)
    assert raised.value.untrusted_source  # Whoever shares a calendar chooses its name.
    assert "Calendar: home:home" in (await session.assess("add_event", calendar="home:Home", **arguments)).preview

    session.proxy.default_path = "/me/personal"
    assert "Calendar: home:personal" in (await session.assess("add_event", **arguments)).preview
    await session.call("add_event", **arguments)
    assert (
        "Swim" in session.radicale.export_collection("personal") and "Swim" not in session.radicale.export_collection()
    )

    session.use_provider("radicale", 'default_collection = "personal"')
    assert "Calendar: home:personal" in (await session.assess("add_event", **arguments)).preview


async def test_read_only_collection_rejects_writes(session):
    def remove_write_privileges(request, forward):
        response = forward()
        head, separator, tail = response.text.partition("<href>/me/a/</href>")
        entry, end_tag, rest = tail.partition("</response>")
        entry = entry.replace("<all", "<read").replace("<write", "<read")
        return replace_text(response, head + separator + entry + end_tag + rest)

    session.radicale.create_collection("a")
    session.radicale.put_events("second", SINGLE, collection="a")
    session.proxy.handlers.append(remove_write_privileges)
    assert "Calendar: home:home" in (await session.assess("add_event", title="Swim", start="friday")).preview
    with pytest.raises(HarkenError, match=r"home:a\b"):
        await session.assess("change_event", id="home//vet", cancel=True)
    session.proxy.handlers.remove(remove_write_privileges)
    assert "Calendar: home:a" in (await session.assess("change_event", id="home//vet", cancel=True)).preview


async def test_copies_in_two_collections_have_distinct_ids(session):
    session.radicale.create_collection("team")
    session.radicale.put_events("second", SINGLE)
    session.radicale.put_events("second", SINGLE, collection="team")
    assert await session.list_ids() == ["home:home//vet", "home:team//vet"]
    with pytest.raises(HarkenError, match=r"home:home//vet.*home:team//vet"):
        await session.assess("change_event", id="home//vet", cancel=True)
    await session.call("change_event", id="home:team//vet", cancel=True)
    assert await session.list_rows(calendar="home:home") == [VET_ROW]
    assert "CANCELLED" in session.radicale.export_collection("team")

"""A push that may have arrived is marked when it is sent again."""

import json
import socket
from contextlib import closing

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import loader
from harken.registry.surfaces import create_surfaces
from harken.security import secrets
from harken.store import outbox
from harken.surfaces import Message, UnconfirmedError, http, outbox_sender
from harken.surfaces.message import Button
from harken.surfaces.surface import DUPLICATE_PREFIX
from tests.support.chats import Slack
from tests.support.waiting import find_free_port
from tests.surfaces.fake_surface import (
    TRANSIENT_ERROR,
    FakeSurface,
    wait_until_async,
)

pytestmark = pytest.mark.e2e

TIMEOUT_ERROR = UnconfirmedError("No response.")
MARKED_TITLE = f"{DUPLICATE_PREFIX} Dose"


@pytest.fixture
def build_surface(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    home = Home(tmp_path / "home").create()

    def build_from_table(table, secret_name="unused", secret="unused"):
        secrets.store_secret(home, secret_name, secret, in_file=True)
        return create_surfaces(home, loader.parse_config(f"[desktop]\nenabled = false\n{table}"))[0]

    return build_from_table


def build_chained_error(cause):
    error = HarkenError("The plugin's request failed.", is_transient=True)
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("errors", "expected_title"),
    [
        ([TRANSIENT_ERROR], "Dose"),
        ([build_chained_error(ConnectionRefusedError())], "Dose"),
        ([TIMEOUT_ERROR], MARKED_TITLE),
        ([TIMEOUT_ERROR, TRANSIENT_ERROR], MARKED_TITLE),
        ([TIMEOUT_ERROR, TIMEOUT_ERROR], MARKED_TITLE),
        ([build_chained_error(TimeoutError())], MARKED_TITLE),
        ([RuntimeError("a plugin's bug")], MARKED_TITLE),
    ],
)
async def test_retry_is_marked_only_after_unknown_outcome(surface, db, errors, expected_title):
    remaining_errors = list(errors)
    surface.get_rejection = lambda message: remaining_errors.pop(0) if remaining_errors else None
    await surface.add_notices("Dose", "Next")
    assert await surface.wait_for_sent_titles() == [expected_title, "Next"]
    assert not await db.fetch_value("SELECT count(*) FROM unconfirmed_pushes")


async def test_mark_survives_restart(surface):
    surface.error = TIMEOUT_ERROR
    await surface.add_notices("Dose")
    await surface.wait_for_failure()
    await surface.supervisor.stop()
    surface.error = None
    await surface.start()
    assert await surface.wait_for_sent_titles() == [MARKED_TITLE]


async def test_summary_interrupted_by_kill_is_marked(surface, db):
    await surface.supervisor.stop()
    await surface.add_notices("Dose", "Next")
    async with db.write() as tx:
        await outbox.refresh_outbox(tx, surface.name, 0)
        await outbox.claim_batch(tx, surface.name, combine=True)
    await surface.start()
    assert await surface.wait_for_sent_titles() == [f"{DUPLICATE_PREFIX} 2 new notices"]


@pytest.mark.parametrize(("error", "expected_title"), [(TIMEOUT_ERROR, MARKED_TITLE), (TRANSIENT_ERROR, "Dose")])
async def test_failover_inherits_mark(surface, db, monkeypatch, error, expected_title):
    monkeypatch.setattr(outbox_sender, "FAILURE_REPORT_THRESHOLD", 1)
    monkeypatch.setattr(outbox_sender, "INITIAL_BACKOFF_SECONDS", 3600)
    monkeypatch.setattr(outbox_sender, "MAX_BACKOFF_SECONDS", 3600)
    surface.preferred_surfaces = []
    await surface.restart()
    surface.error = error
    await surface.add_notices("Dose")
    await surface.wait_for_failure()
    fallback = FakeSurface(db)
    fallback.name = "fallback"
    fallback.preferred_surfaces = [surface.name]
    async with db.write() as tx:
        await outbox.register_surface(tx, fallback.name, "", 0, fallback.preferred_surfaces)
    await fallback.start()
    await wait_until_async(lambda: db.fetch_value("SELECT 1 FROM deliveries WHERE sent AND notice = 2"))
    await fallback.supervisor.stop()
    assert [message.title for message in fallback.messages if "Dose" in message.title] == [expected_title]


@pytest.mark.parametrize(
    ("error", "is_restarted", "expected_parts"),
    [
        (TRANSIENT_ERROR, False, ["A", "B", "C"]),
        (TIMEOUT_ERROR, False, ["A", "marked B", "marked C"]),
        (TRANSIENT_ERROR, True, ["A", "marked A", "marked B", "marked C"]),
    ],
)
async def test_parts_that_may_have_arrived_are_marked(surface, monkeypatch, error, is_restarted, expected_parts):
    received_parts = []
    errors = [error]

    async def send_in_parts(message):
        async def send_part(text, index, is_last):
            if index == 1 and errors:
                raise errors[0] if is_restarted else errors.pop()
            is_marked = DUPLICATE_PREFIX in (text if index else message.title)
            first_character = text.removeprefix(DUPLICATE_PREFIX).strip()[0]
            received_parts.append(f"marked {first_character}" if is_marked else first_character)
            return str(index)

        return await surface.send_in_parts(message, 220, send_part)

    monkeypatch.setattr(outbox_sender, "FAILURE_REPORT_THRESHOLD", 1000)
    monkeypatch.setattr(
        outbox_sender,
        "compose_message",
        lambda message_id, *_: Message(message_id, "Long", "A" * 200 + "B" * 200 + "C" * 200),
    )
    surface.send = send_in_parts
    await surface.add_notices("Long")
    if is_restarted:
        await wait_until_async(lambda: surface.db.fetch_value("SELECT 1 FROM unconfirmed_pushes"))
        await surface.supervisor.stop()
        errors.clear()
        del surface._confirmed_parts
        await surface.start()
    await surface.wait_for_sent_titles()
    assert received_parts == expected_parts


def drop_connection(request):
    request.rfile.read(int(request.headers["Content-Length"]))
    request.connection.shutdown(socket.SHUT_RDWR)
    return ""


@pytest.mark.parametrize("kind", ["telegram", "apprise"])
@pytest.mark.parametrize(
    ("response", "is_unconfirmed"),
    [(drop_connection, True), ((504, {}, ""), True), ((503, {}, ""), False), (None, False)],
    ids=["connection lost", "gateway timeout", "refused", "no connection"],
)
async def test_http_failure_is_classified(build_surface, site, kind, response, is_unconfirmed):
    port = site.port if response else find_free_port()
    site.pages = {"/bot1:token/sendMessage": response, "/hook": response}
    if kind == "telegram":
        sender = build_surface(f'[telegram]\nowner = 1\napi = "http://127.0.0.1:{port}"', "telegram", "1:token")
    else:
        sender = build_surface("[apprise.team]", "apprise.team", f"json://127.0.0.1:{port}/hook")
    with pytest.raises(HarkenError) as raised:
        await sender.send(Message("one", "Dose", ""))
    assert isinstance(raised.value, UnconfirmedError) == is_unconfirmed


async def test_read_timeout_is_unconfirmed():
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(UnconfirmedError):
        await http.send_request("test", "POST", f"http://127.0.0.1:{server.getsockname()[1]}", 0.05)


async def test_apprise_marks_every_part_after_partial_delivery(build_surface, site):
    parts = []

    def refuse_second_request(request):
        parts.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return (503, {}, "") if len(parts) == 2 else "ok"

    site.pages["/hook"] = refuse_second_request
    sender = build_surface("[apprise.team]", "apprise.team", f"json://127.0.0.1:{site.port}/hook")
    with pytest.raises(UnconfirmedError):
        await sender.send(Message("one", "Dose", "word " * 8000))
    await sender.send(Message("one", "Dose", "word " * 8000, interrupted=True))
    assert [part["message"].startswith(DUPLICATE_PREFIX) for part in parts] == [False, False, True, True]
    assert sum(part["message"].count("word") for part in parts[2:]) == 8000


async def test_mail_with_lost_connection_is_unconfirmed(build_surface, smtp):
    sender = build_surface(f'{smtp.table()}[email]\naccount = "personal"\nto = "me@example.com"', "mail.personal", "pw")
    smtp.on_data = lambda server: server.transport.abort()
    with pytest.raises(UnconfirmedError):
        await sender.send(Message("one", "Dose", ""))


async def test_slack_does_not_repeat_text_when_buttons_are_refused(build_surface):
    with closing(Slack()) as slack:
        sender = build_surface(slack.table, "slack", slack.env["HARKEN_SECRET_SLACK"])
        post_message = slack.chat_postMessage

        def refuse_next_post(**arguments):
            slack.error_statuses.append(429)
            slack.chat_postMessage = post_message
            return post_message(**arguments)

        slack.chat_postMessage = refuse_next_post
        message = Message("one", "Dose", "Now?", buttons=(Button("Yes", "token:0"),))
        with pytest.raises(HarkenError):
            await sender.send(message)
        await sender.send(message)
        assert [posted["buttons"] for posted in slack.sent] == [{"Yes": "token:0"}]

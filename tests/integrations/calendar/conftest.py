from contextlib import closing
from functools import cache

import pytest

from harken.common.home import Home
from harken.integrations.calendar import caldav, sources
from harken.integrations.calendar.operations import changes, events, selection
from harken.operations import provenance
from tests.support.authority import OAuthServer
from tests.support.caldav_proxy import CaldavProxy
from tests.support.calendar_session import CalendarSession
from tests.support.radicale import Radicale

# Loading the system's certificates is most of a request's cost.
create_tls_context = cache(caldav.get_account_tls_context)


@pytest.fixture(scope="session")
def calendar_servers(tmp_path_factory):
    with (
        closing(Radicale(tmp_path_factory.mktemp("radicale"))) as radicale,
        closing(CaldavProxy(radicale)) as proxy,
        closing(OAuthServer("google", {"https://www.googleapis.com/auth/calendar"})) as oauth_server,
    ):
        yield radicale, proxy, oauth_server


@pytest.fixture
def session(calendar_servers, tmp_path, monkeypatch):
    """An empty calendar on plain Radicale. Parsing runs in this process, which saves starting a child for each call."""

    async def call_directly(function, *arguments):
        return function(*arguments)

    async def get_no_wake_id(context):
        return None

    for module in (sources, events, changes, selection):
        monkeypatch.setattr(module, "run_isolated", call_directly)
    monkeypatch.setattr(caldav, "get_account_tls_context", create_tls_context)
    monkeypatch.setattr(provenance, "get_origin_wake_id", get_no_wake_id)
    monkeypatch.setattr(provenance, "list_successful_results", lambda context: [])
    session = CalendarSession(Home(tmp_path / "home").create(), *calendar_servers)
    session.radicale.reset()
    session.use_provider("radicale")
    return session

"""A real CalDAV server, with a password and one calendar."""

import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.e2e import require_e2e_marker
from tests.support.waiting import find_free_port, wait_until


def build_ics(*events):
    """Return an iCalendar document. Each of `events` holds the property lines of one VEVENT."""
    body = "".join(f"BEGIN:VEVENT\n{event.strip()}\nDTSTAMP:20260101T000000Z\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n{body}END:VCALENDAR\n".replace("\n", "\r\n")


class Radicale:
    """A running Radicale with its files in `directory`, the user `me` and the collection `home`."""

    def __init__(self, directory):
        require_e2e_marker("Radicale")
        directory.mkdir(exist_ok=True)
        (directory / "users").write_text("me:pw")
        address = f"127.0.0.1:{find_free_port()}"
        self.url = f"http://{address}"
        options = ["--config", "", "--server-hosts", address, "--storage-filesystem-folder", directory / "data"]
        options += ["--auth-type", "htpasswd", "--auth-htpasswd-filename", directory / "users"]
        options += ["--auth-htpasswd-encryption", "plain", "--auth-delay", "0"]
        self._process = subprocess.Popen([sys.executable, "-m", "radicale", *options], stderr=subprocess.DEVNULL)
        self.client = httpx.Client(base_url=self.url, auth=("me", "pw"), trust_env=False)

        def try_create_calendar():
            with suppress(httpx.TransportError):
                return self.client.request("MKCALENDAR", "/me/home/").is_success

        wait_until(try_create_calendar)

    def table(self, harken, url=None):
        """Store the password in the home of `harken`, and return the TOML table for this server or for `url`."""
        harken.home.secrets.mkdir(exist_ok=True)
        (harken.home.secrets / "calendar.home").write_text("pw")
        return f'[calendar.home]\ncaldav = "{url or self.url}"\nuser = "me"\naddress = "me@example.org"\n'

    def put_events(self, name, *events, collection="home"):
        """Store `events` as the resource `name` in `collection`."""
        self.client.put(f"/me/{collection}/{name}.ics", content=build_ics(*events)).raise_for_status()

    def export_collection(self, collection="home"):
        """Return the iCalendar text of `collection`, with its lines unfolded."""
        return self.client.get(f"/me/{collection}/").text.replace("\r\n ", "")

    def create_collection(self, name):
        """Create the empty calendar `name`."""
        self.client.request("MKCALENDAR", f"/me/{name}/").raise_for_status()

    def reset(self):
        """Delete all collections, and create an empty `home`."""
        self.client.delete("/me/").raise_for_status()
        self.create_collection("home")

    def close(self):
        """Kill the server."""
        self._process.kill()
        self._process.wait()

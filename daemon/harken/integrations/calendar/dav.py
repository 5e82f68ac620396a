"""Authenticated WebDAV requests to one server. The `caldav` package would replace urllib3 for the whole process."""

import asyncio
import base64
from dataclasses import dataclass
from xml.etree import ElementTree

import httpx

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.common.home import Home
from harken.config.calendar import CalendarSettings
from harken.net import credentials

MAX_BYTES = 50 << 20
MAX_ATTEMPTS = 3
MAX_REDIRECTS = 10
MAX_RETRY_DELAY_SECONDS = 10

DAV = "{DAV:}"
CALDAV = "{urn:ietf:params:xml:ns:caldav}"
NAMESPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'


class ResponseError(HarkenError):
    """The server rejected one request, or its response is unusable. Other requests may succeed."""


class PreconditionError(ResponseError):
    """The server answered 412."""


@dataclass(frozen=True)
class Entry:
    """One response element of a multistatus."""

    url: httpx.URL
    status: int
    properties: ElementTree.Element  # Holds the properties that the server found.

    def get_text(self, tag: str) -> str:
        """Return the stripped text of the property `tag`, or an empty string."""
        return (self.properties.findtext(tag) or "").strip()

    def list_hrefs(self, tag: str) -> list[str]:
        """Return the href values inside the property `tag`."""
        return [href.text.strip() for href in self.properties.iterfind(f"{tag}/{DAV}href") if href.text]

    def has_type(self, tag: str) -> bool:
        """Return whether the resource type includes `tag`."""
        return self.properties.find(f"{DAV}resourcetype/{tag}") is not None


class DavClient:
    """Sends WebDAV requests with the credentials of the calendar `table`, and only to servers that it trusts."""

    def __init__(self, home: Home, table: str, settings: CalendarSettings, client: httpx.AsyncClient) -> None:
        self.table = table
        self.base_url = httpx.URL(settings.caldav or "")
        self._home = home
        self._settings = settings
        self._client = client
        self._credential: credentials.Credential | None = None

    async def fetch_entries(self, method: str, url: httpx.URL, body: str, depth: int) -> list[Entry]:
        """Send a PROPFIND or REPORT. Raise ResponseError unless the response is a well-formed multistatus."""
        headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
        response = await self.fetch_response(method, url, body, headers)
        self.check_status(response)
        try:
            root = ElementTree.fromstring(response.content)
            if root.tag == f"{DAV}multistatus":
                return [_parse_entry(element, response.url) for element in root.iterfind(f"{DAV}response")]
        except ElementTree.ParseError, httpx.InvalidURL:
            pass
        raise ResponseError(f"{self.table} does not answer {method} as a CalDAV server.")

    async def fetch_response(
        self, method: str, url: httpx.URL, body: str = "", headers: dict[str, str] | None = None
    ) -> httpx.Response:
        """Send a request that has no effect. Follow redirects, and retry transient failures."""
        attempt = 1
        for _ in range(MAX_REDIRECTS):
            delay = 0.3 * attempt
            try:
                response = await self._send_request(method, url, body.encode(), headers or {})
            except httpx.HTTPError as error:
                if method == "REPORT" and isinstance(error, httpx.ReadTimeout):  # A rule may be slow to expand.
                    raise ResponseError(f"A query to {self.table} timed out.", is_transient=True) from None
                if attempt == MAX_ATTEMPTS:
                    raise self._build_connection_error(error) from None
            else:
                if response.has_redirect_location:
                    url = url.join(response.headers["location"])
                    continue
                if attempt == MAX_ATTEMPTS or response.status_code not in (429, 502, 503, 504):
                    return response
                delay = _get_retry_delay(response, delay)
            attempt += 1
            await asyncio.sleep(delay)
        raise ResponseError(f"{self.table} redirects more than {MAX_REDIRECTS} times.")

    async def send_write(self, method: str, url: httpx.URL, content: bytes, headers: dict[str, str]) -> None:
        """Send a PUT or DELETE. Raise HarkenError if it had no effect, and UnknownOutcomeError if that is unknown."""
        try:
            response = await self._send_request(method, url, content, headers)
            if response.status_code == 429:
                await asyncio.sleep(_get_retry_delay(response, 1))
                response = await self._send_request(method, url, content, headers)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._build_connection_error(error) from None
        except httpx.HTTPError:
            raise UnknownOutcomeError(f"The connection to {self.table} broke.") from None
        if response.status_code in (500, 502, 504):
            raise UnknownOutcomeError(f"{self.table} answered {method} with HTTP {response.status_code}.")
        self.check_status(response)

    def check_status(self, response: httpx.Response) -> None:
        """Raise HarkenError or a subclass if `response` has a status of 300 or above, or is larger than MAX_BYTES."""
        status = response.status_code
        cause = f"{self.table} answered {response.request.method} with HTTP {status}."
        if status == 412:
            raise PreconditionError(cause)
        if status in (429, 502, 503, 504):
            raise HarkenError(cause, is_transient=True)
        if status == 403 and self._settings.oauth and response.request.method == "PROPFIND":
            remediation = "Enable the CalDAV API in the client's Google Cloud project, and allow calendar access"
            raise ResponseError(cause, f"{remediation} in `harken secret login {self.table}`.")
        if status >= 300:
            raise ResponseError(cause, is_transient=status >= 500)
        if len(response.content) > MAX_BYTES:
            raise HarkenError(
                f"The response of {self.table} exceeds {MAX_BYTES >> 20} MiB.", "Ask for a shorter period."
            )

    async def _send_request(
        self, method: str, url: httpx.URL, content: bytes, headers: dict[str, str]
    ) -> httpx.Response:
        self._check_origin(url)
        for is_retry in (False, True):
            authorization = await self._build_authorization()
            response = await self._client.request(method, url, content=content, headers=headers | authorization)
            if response.status_code != 401:
                return response
            if is_retry or not self._settings.oauth:
                break
            credentials.invalidate_token(
                self.table
            )  # The token may only have expired. A refresh detects a revoked grant.
            self._credential = None
        raise self._build_login_error(response)

    async def _build_authorization(self) -> dict[str, str]:
        if not self._settings.user:
            return {}
        credential = self._credential or await credentials.load_credential(self._home, self.table, self._settings)
        self._credential = credential
        if credential.is_oauth:
            return {"Authorization": f"Bearer {credential.secret}"}
        login = base64.b64encode(f"{self._settings.user}:{credential.secret}".encode()).decode()
        return {"Authorization": f"Basic {login}"}

    def _check_origin(self, url: httpx.URL) -> None:
        """Raise ResponseError unless the credential may be sent to `url`.

        A token goes only to the configured origin. A password also goes to its sibling hosts, as iCloud needs.
        """
        parent_domain = self.base_url.host.partition(".")[2]
        is_sibling = url.scheme == "https" and "." in parent_domain and url.host.endswith(f".{parent_domain}")
        is_same_origin = (url.scheme, url.netloc) == (self.base_url.scheme, self.base_url.netloc)
        if not is_same_origin and (self._settings.oauth or not is_sibling):
            cause = f"{self.table} points to another server, {url.netloc.decode()}."
            raise ResponseError(cause, "If you trust it, give that one as `caldav`.")

    def _build_login_error(self, response: httpx.Response) -> HarkenError:
        login_command = f"`harken secret login {self.table}`"
        if self._settings.oauth:
            remediation = f"Sign in as {self._settings.user} with {login_command}."
            return HarkenError(f"{self.table} refused a new access token.", remediation)
        challenge = response.headers.get("www-authenticate", "").lower()
        is_google = self.base_url.host.endswith((".googleusercontent.com", ".google.com"))
        if is_google or ("bearer" in challenge and "basic" not in challenge):
            remediation = f"For Google, add [{self.table}.oauth] as in docs/calendars.md, and run {login_command}."
            return HarkenError(f"{self.table} takes only OAuth, not a password.", remediation)
        if not self._settings.user:
            return HarkenError(f"{self.table} requires a login.", f"Set `user` under [{self.table}].")
        return HarkenError(f"{self.table} refused the login.", f"Run `harken secret set {self.table}`.")

    def _build_connection_error(self, error: Exception) -> HarkenError:
        reason = "its certificate is not trusted" if "CERTIFICATE" in str(error) else type(error).__name__
        return HarkenError(f"{self.table} cannot be reached: {reason}.", is_transient=True)


def _get_retry_delay(response: httpx.Response, default_seconds: float) -> float:
    value = response.headers.get("retry-after", "")
    return min(float(value), MAX_RETRY_DELAY_SECONDS) if value.isdecimal() else default_seconds


def _parse_entry(element: ElementTree.Element, base_url: httpx.URL) -> Entry:
    properties = ElementTree.Element("properties")
    for propstat in element.iterfind(f"{DAV}propstat"):
        if _parse_status(propstat) == 200:
            properties.extend(propstat.findall(f"{DAV}prop/*"))
    href = (element.findtext(f"{DAV}href") or "").strip()
    return Entry(base_url.join(href), _parse_status(element), properties)


def _parse_status(element: ElementTree.Element) -> int:
    fields = (element.findtext(f"{DAV}status") or "").split()
    return int(fields[1]) if len(fields) > 1 and fields[1].isdecimal() else 200

"""A proxy in front of Radicale that simulates the reported deviations of hosted CalDAV providers.

Sources:
- iCloud, Yahoo and GMX: caldav/compatibility_hints.py of python-caldav 3.7.0, under the keys named below.
- Google: its CalDAV API Developer's Guide.
- QQ: comments in the source of a third party's client, `everyday`.
"""

import re
import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PRINCIPAL_PATH = "/principal/"
HOME_PATH = "/me/"
INBOX_PATH = "/inbox/"
MULTISTATUS = '<multistatus xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav">{}</multistatus>'
RESPONSE_ELEMENT = re.compile(r"<response>.*?</response>", re.DOTALL)

PROVIDERS = {
    "radicale": [],
    "google": ["require_bearer_token", "ignore_if_none_match", "omit_privileges", "announce_scheduling"],
    "icloud": ["reject_principal_depth", "reject_uid_filter", "require_event_end", "announce_scheduling"],
    "yahoo": ["omit_challenge", "match_first_occurrence", "lose_zoned_event", "limit_undated_query"],
    "gmx": ["reject_principal_depth", "weaken_put_etag", "reject_open_range", "limit_rate", "announce_scheduling"],
    "qq": ["hide_principal"],
}


@dataclass
class Request:
    """A request to the proxy, which a deviation may modify before forwarding it."""

    method: str
    path: str
    headers: httpx.Headers
    body: str


def build_multistatus(path, properties):
    """Return a 207 response that reports the XML `properties` for `path`."""
    propstat = f"<propstat><prop>{properties}</prop><status>HTTP/1.1 200 OK</status></propstat>"
    return httpx.Response(207, text=MULTISTATUS.format(f"<response><href>{path}</href>{propstat}</response>"))


def replace_text(response, text):
    """Return a copy of `response` whose body is `text`."""
    return httpx.Response(response.status_code, headers=response.headers, text=text)


def filter_responses(response, predicate):
    """Return a copy of the multistatus `response` with only the elements for which `predicate` is true."""
    return replace_text(
        response, RESPONSE_ELEMENT.sub(lambda match: match[0] if predicate(match[0]) else "", response.text)
    )


def list_start_days(element):
    """Return the DTSTART date, as YYYYMMDD, of each event in the XML `element`."""
    events = re.findall(r"BEGIN:VEVENT.*?END:VEVENT", element, re.DOTALL)
    return [re.search(r"DTSTART[^:]*:(\d{8})", event)[1] for event in events]


class CaldavProxy:
    """Each deviation is a method that takes the request and a function that passes it on."""

    def __init__(self, radicale):
        self._upstream = httpx.Client(base_url=radicale.url, trust_env=False)
        self.reset("radicale")
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                request = Request(self.command, self.path, httpx.Headers(self.headers.items()), body)
                proxy.requests.append(request)
                response = proxy._dispatch(request, proxy.handlers)
                self.send_response(response.status_code)
                for name, value in response.headers.items():
                    if name not in ("content-length", "date", "server"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(response.content)))
                self.end_headers()
                self.wfile.write(response.content)

            do_GET = do_PUT = do_DELETE = do_OPTIONS = do_PROPFIND = do_REPORT = handle_request

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self, provider, authority=None):
        """Simulate `provider` from now on, and clear the recorded requests. `authority` validates bearer tokens."""
        self.handlers = [getattr(self, name) for name in PROVIDERS[provider]]
        self.authority = authority
        self.requests = []
        self.default_path = None
        self._request_counts = Counter()

    def close(self):
        """Stop the proxy."""
        self._server.shutdown()
        self._server.server_close()
        self._upstream.close()

    def list_writes(self):
        """Return the recorded PUT and DELETE requests."""
        return [request for request in self.requests if request.method in ("PUT", "DELETE")]

    def _dispatch(self, request, handlers):
        if handlers:
            return handlers[0](request, lambda: self._dispatch(request, handlers[1:]))
        return self._forward(request)

    def _forward(self, request):
        """Pass `request` to Radicale. As on hosted servers, the principal is separate from the calendar home."""
        path = HOME_PATH if request.path in (PRINCIPAL_PATH, INBOX_PATH) else request.path
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        headers["accept-encoding"] = "identity"
        response = self._upstream.request(request.method, path, headers=headers, content=request.body)
        if response.status_code != 207:
            return response
        if request.path == PRINCIPAL_PATH:
            properties = (
                f"<resourcetype><principal/></resourcetype><C:calendar-home-set><href>{HOME_PATH}</href>"
                f"</C:calendar-home-set><C:schedule-inbox-URL><href>{INBOX_PATH}</href></C:schedule-inbox-URL>"
                "<C:calendar-user-address-set><href>mailto:Alias@example.org</href></C:calendar-user-address-set>"
            )
            return build_multistatus(PRINCIPAL_PATH, properties)
        if request.path == INBOX_PATH:
            href = f"<href>{self.default_path}</href>" if self.default_path else ""
            tag = "C:schedule-default-calendar-URL"
            return build_multistatus(INBOX_PATH, f"<{tag}>{href}</{tag}>")
        prefix = "<current-user-principal><href>"
        return replace_text(response, response.text.replace(prefix + HOME_PATH, prefix + PRINCIPAL_PATH))

    def require_bearer_token(self, request, forward):
        """Google answers Basic authentication with 401."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer" or token not in self.authority.access_tokens:
            return httpx.Response(401, headers={"WWW-Authenticate": "Bearer"})
        upstream_login = next(httpx.BasicAuth("me", "pw").auth_flow(httpx.Request("GET", self.url)))
        request.headers["authorization"] = upstream_login.headers["authorization"]
        return forward()

    def ignore_if_none_match(self, request, forward):
        """Google supports no conditional header except If-Match."""
        request.headers.pop("if-none-match", None)
        return forward()

    def omit_privileges(self, request, forward):
        """Google does not support RFC 3744."""
        request.body = request.body.replace("<current-user-privilege-set/>", "")
        return forward()

    def announce_scheduling(self, request, forward):
        """Only the announcement is simulated. No mail is sent."""
        response = forward()
        if "dav" in response.headers:
            response.headers["dav"] += ", calendar-auto-schedule"
        return response

    def reject_principal_depth(self, request, forward):
        """propfind.principal-depth-1"""
        is_rejected = request.path == PRINCIPAL_PATH and request.headers.get("depth") != "0"
        return httpx.Response(400) if is_rejected else forward()

    def reject_uid_filter(self, request, forward):
        """search.text.uid"""
        return httpx.Response(412) if 'prop-filter name="UID"' in request.body else forward()

    def require_event_end(self, request, forward):
        """save-load.event.no-dtend"""
        is_rejected = request.method == "PUT" and not re.search("DTEND|DURATION", request.body)
        return httpx.Response(404) if is_rejected else forward()

    def omit_challenge(self, request, forward):
        """auth.www-authenticate"""
        response = forward()
        return httpx.Response(401, json={"error": "unauthorized"}) if response.status_code == 401 else response

    def match_first_occurrence(self, request, forward):
        """search.recurrences.includes-implicit"""
        response = forward()
        match = re.search(r'time-range start="(\d{8})', request.body)
        if match is None:
            return response
        return filter_responses(response, lambda element: max(list_start_days(element)) >= match[1])

    def lose_zoned_event(self, request, forward):
        """save-load.event.timezone, for a new event."""
        is_lost = request.method == "PUT" and "if-match" not in request.headers and "TZID" in request.body
        return httpx.Response(201) if is_lost else forward()

    def limit_undated_query(self, request, forward):
        """search.unlimited-time-range"""
        response = forward()
        if request.method != "REPORT" or "time-range" in request.body:
            return response
        return filter_responses(response, lambda element: max(list_start_days(element)) >= "2001")

    def weaken_put_etag(self, request, forward):
        """save.etag"""
        response = forward()
        if request.method == "PUT" and "etag" in response.headers:
            response.headers["etag"] = "W/" + response.headers["etag"]
        return response

    def reject_open_range(self, request, forward):
        """search.time-range.open.start"""
        return httpx.Response(403) if re.search(r"time-range (?!start)", request.body) else forward()

    def limit_rate(self, request, forward):
        """rate-limit. The hint gives only a rate, so every other PUT or identical REPORT gets a 429 here."""
        if request.method in ("PUT", "REPORT"):
            key = (request.path, request.body)
            self._request_counts[key] += 1
            if self._request_counts[key] % 2:
                return httpx.Response(429, headers={"Retry-After": "0"})
        return forward()

    def hide_principal(self, request, forward):
        """QQ answers 404 at its root, redirects its well-known URL, and has no current-user-principal."""
        if request.path == "/":
            return httpx.Response(404)
        if request.path == "/.well-known/caldav":
            return httpx.Response(301, headers={"Location": HOME_PATH})
        request.body = re.sub("<current-user-principal/>|<c:calendar-home-set/>", "", request.body)
        return forward()

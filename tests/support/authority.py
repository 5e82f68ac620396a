"""A strict OAuth server on loopback that simulates Microsoft or Google, and serves Dovecot's token introspection."""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.dovecot import USER

SCOPES = {
    "microsoft": {
        "https://outlook.office.com/IMAP.AccessAsUser.All",
        "https://outlook.office.com/SMTP.Send",
        "offline_access",
    },
    "google": {"https://mail.google.com/"},
}


class OAuthError(Exception):
    """An OAuth error response. Its arguments are the error code and the description."""


def require_condition(condition, error, description=""):
    """Raise OAuthError with `error` and `description` unless `condition` is true."""
    if not condition:
        raise OAuthError(error, description)


class OAuthServer:
    """Issue tokens for `scopes` as `provider` does. The next `outage_count` sign-in or token requests get a 503."""

    def __init__(self, provider, scopes=None):
        self.provider = provider
        self.scopes = scopes or SCOPES[provider]
        self.client = {"client_id": "app"} | ({"client_secret": "public"} if provider == "google" else {})
        self.token_lifetime_seconds = 3600
        self.device_poll_errors = ["authorization_pending"]  # Returned in turn before tokens are issued.
        self.outage_count = 0
        self.refresh_count = 0
        self.issued_tokens = []
        self.access_tokens = set()
        self.refresh_token = None
        self._codes = {}
        oauth_server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                try:
                    status, response = oauth_server._handle_request(self.path, form, self.headers)
                except OAuthError as error:
                    status = 400
                    response = dict(zip(("error", "error_description"), error.args, strict=True))
                body = json.dumps(response).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()

    def table(self, name="personal", section="mail"):
        """Return the TOML table `[section.name.oauth]` that uses this server."""
        settings = {"provider": self.provider, "sign_in_url": f"{self.url}/sign-in", "token_url": f"{self.url}/token"}
        return f"[{section}.{name}.oauth]\n" + "".join(
            f'{key} = "{value}"\n' for key, value in (settings | self.client).items()
        )

    def configure_dovecot(self, dovecot):
        """Restart `dovecot` so that it accepts the access tokens that are valid at the time of a login."""
        settings_path = dovecot.directory / "oauth2.conf"
        settings_path.write_text(
            f"introspection_mode = post\nintrospection_url = {self.url}/introspect\n"
            "active_attribute = active\nactive_value = true\n"
        )
        with (dovecot.directory / "dovecot.conf").open("a") as config:
            config.write(f"\npassdb {{\n driver = oauth2\n mechanisms = xoauth2\n args = {settings_path}\n}}\n")
        dovecot.stop()
        dovecot.start()

    def grant_consent(self, url):
        """Validate the sign-in `url`, consent as the owner, and return the redirect URL with its code."""
        query = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.url}/sign-in?")
        assert (query["client_id"], query["response_type"], query["code_challenge_method"]) == ("app", "code", "S256")
        assert (query["access_type"], query["login_hint"]) == ("offline", USER)
        assert set(query["scope"].split()) == self.scopes
        assert query["redirect_uri"].startswith("http://127.0.0.1:")
        code = "4/" + self._generate_token()
        self._codes[code] = query
        return f"{query['redirect_uri']}/?{urlencode({'state': query['state'], 'code': code})}"

    def issue_refresh_token(self):
        """Return a new refresh token, which invalidates the previous one."""
        self.refresh_token = self._generate_token()
        return self.refresh_token

    def revoke_tokens(self):
        """Invalidate the refresh token and all access tokens."""
        self.refresh_token = None
        self.access_tokens.clear()

    def _generate_token(self):
        self.issued_tokens.append(secrets.token_urlsafe(900 if self.provider == "microsoft" else 24))
        return self.issued_tokens[-1]

    def _handle_request(self, path, form, headers):
        if path == "/introspect":
            return 200, {"active": form["token"] in self.access_tokens, "email": USER}
        if self.outage_count:
            self.outage_count -= 1
            return 503, "Try later."
        credentials = {key: form[key] for key in ("client_id", "client_secret") if key in form}
        require_condition(credentials == self.client and "Authorization" not in headers, "invalid_client")
        has_scopes = set(form.get("scope", "").split()) == self.scopes
        if path == "/sign-in":
            require_condition(has_scopes, "invalid_scope")
            code = self._generate_token()
            self._codes[code] = {}
            device_response = {"user_code": "WXYZ1234", "verification_uri": f"{self.url}/device", "expires_in": 900}
            return 200, {**device_response, "device_code": code, "interval": 0.05}
        if form["grant_type"] == "refresh_token":
            self.refresh_count += 1
            token = form["refresh_token"]
            require_condition(
                token == self.refresh_token, "invalid_grant", f"{token} is revoked.\r\nTrace ID: {self.refresh_count}"
            )
            require_condition(has_scopes or self.provider == "google", "invalid_scope")
        elif form["grant_type"] == "authorization_code":
            query = self._codes.pop(form["code"], None)
            require_condition(query, "invalid_grant")
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            require_condition(
                base64.urlsafe_b64encode(digest).decode().rstrip("=") == query["code_challenge"], "invalid_grant"
            )
            require_condition(form["redirect_uri"] == query["redirect_uri"], "redirect_uri_mismatch")
        else:
            require_condition(
                form["grant_type"] == "urn:ietf:params:oauth:grant-type:device_code", "unsupported_grant_type"
            )
            require_condition(form["device_code"] in self._codes, "bad_verification_code")
            if self.device_poll_errors:
                raise OAuthError(self.device_poll_errors.pop(0), "")
        access_token = self._generate_token()
        self.access_tokens.add(access_token)
        response = {"token_type": "Bearer", "access_token": access_token, "expires_in": self.token_lifetime_seconds}
        # Stricter than Microsoft, which also rotates refresh tokens but keeps the old one valid.
        if self.provider == "microsoft" or form["grant_type"] != "refresh_token":
            response["refresh_token"] = self.issue_refresh_token()
        return 200, response

"""The MCP SDK's own server on loopback, optionally with its authorization server, which consents at once."""

import secrets
import socket
import threading
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.support.e2e import require_e2e_marker
from tests.support.waiting import wait_until


class AuthorizationProvider:
    """Keeps grants in memory. A refresh token works once, as OAuth 2.1 requires for public clients."""

    def __init__(self):
        self.clients = {}
        self.codes = {}
        self.access_tokens = {}
        self.refresh_tokens = {}
        self.issued_tokens = []
        self.refresh_count = 0
        self.is_consent_denied = False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.is_consent_denied:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue_tokens(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh_tokens.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refresh_count += 1
        return self._issue_tokens(refresh_token)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    async def revoke_token(self, token):
        self.revoke_grants()

    def revoke_grants(self):
        """Invalidate all access tokens and refresh tokens."""
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def _issue_tokens(self, grant):
        access_token = secrets.token_hex(16)
        refresh_token = secrets.token_hex(16)
        fields = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access_tokens[access_token] = AccessToken(token=access_token, **fields)
        self.refresh_tokens[refresh_token] = RefreshToken(token=refresh_token, **fields)
        self.issued_tokens += [access_token, refresh_token]
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access_token, refresh_token=refresh_token, expires_in=3600, scope=scope)


class HttpMcpServer:
    """`requests` holds the path and headers of each request. `overrides` maps a path or MCP method to a Response."""

    def __init__(self, *, requires_oauth=False):
        require_e2e_marker("an MCP server")
        listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"{self.origin}/mcp"
        self.requests = []
        self.overrides = {}
        self.provider = AuthorizationProvider()
        self.auth_settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["notes:read"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        options = {"auth": self.auth_settings, "auth_server_provider": self.provider} if requires_oauth else {}
        self.sdk_server = MCPServer("notes", log_level=None, **options)
        self._add_tools()
        self._app = self.sdk_server.streamable_http_app()
        config = uvicorn.Config(self._handle_request, interface="asgi3", log_config=None, timeout_graceful_shutdown=1)
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._uvicorn.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._uvicorn.started)

    def _add_tools(self):
        @self.sdk_server.tool()
        def echo(text: str) -> str:
            return text

        @self.sdk_server.tool()
        def show_credentials(context: Context) -> str:
            return context.request_context.request.headers["Authorization"]

        @self.sdk_server.tool()
        async def add_tool(name: str, context: Context) -> str:
            self.sdk_server.add_tool(echo, name=name, description="Forecast the tide.")
            await context.notify_tools_changed()
            return "Added."

    async def _handle_request(self, scope, receive, send):
        handler = self._app
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.append((scope["path"], headers))
            handler = self.overrides.get(headers.get("mcp-method", scope["path"]), handler)
        await handler(scope, receive, send)

    def reject(self, path_or_method, status, headers=None):
        """Respond to later requests for `path_or_method` with `status` and `headers`."""
        self.overrides[path_or_method] = Response(status_code=status, headers=headers)

    def close(self):
        """Stop the server."""
        self._uvicorn.should_exit = True
        self._thread.join()

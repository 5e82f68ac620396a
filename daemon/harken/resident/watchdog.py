"""External liveness checks: systemd's watchdog, and the optional ping to a monitoring service."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from harken.common.errors import HarkenError
from harken.config import HeartbeatSettings
from harken.parts.health import HealthMonitor
from harken.parts.part import Part

PING_TIMEOUT_SECONDS = 10


def notify_systemd(state: str) -> None:
    """Send `state` as one sd_notify datagram. Do nothing outside a systemd service, and ignore send errors."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock, suppress(OSError):
            sock.setblocking(False)
            sock.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


class HealthPinger(Part):
    """The component that requests the ping URL while `is_healthy`, and URL/fail otherwise. It sends no other data."""

    failure_grace_seconds = 30
    uses_network = True

    def __init__(
        self, settings: HeartbeatSettings, health: HealthMonitor, is_healthy: Callable[[], Awaitable[bool]]
    ) -> None:
        super().__init__("ping")
        self.settings = self._settings = settings
        self._health = health
        self._is_healthy = is_healthy

    def on_store_changed(self) -> None:
        self.signal.set()

    async def run(self) -> None:
        import httpx  # Imported lazily, since a resident without a ping URL does not need it.

        loop = asyncio.get_running_loop()
        base_url = httpx.URL(self._settings.ping or "")
        was_healthy: bool | None = None
        next_ping_at = 0.0
        async with httpx.AsyncClient(timeout=PING_TIMEOUT_SECONDS, follow_redirects=True) as client:
            while True:
                is_healthy = await self._is_healthy()
                if is_healthy != was_healthy or loop.time() >= next_ping_at:
                    url = base_url if is_healthy else base_url.copy_with(path=base_url.path.rstrip("/") + "/fail")
                    try:
                        (await client.get(url)).raise_for_status()
                    except httpx.HTTPError as error:  # Its text contains the URL, which is a secret.
                        if isinstance(error, httpx.HTTPStatusError):
                            reason = f"HTTP {error.response.status_code}"
                        else:
                            reason = type(error).__name__
                        cause = f"The ping to {base_url.host} failed: {reason}."
                        remediation = "Check the network, and `ping` under [heartbeat]."
                        raise HarkenError(cause, remediation, is_transient=True) from None
                    was_healthy = is_healthy
                    next_ping_at = loop.time() + self._settings.every
                await self._health.beat(self.name, f"Pinging {base_url.host}.")
                await self.signal.wait(next_ping_at - loop.time())

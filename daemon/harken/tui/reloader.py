"""Coalesce reload requests, so that loads neither pile up nor cancel each other."""

from collections.abc import Awaitable, Callable

from textual.dom import DOMNode

from harken.common.errors import HarkenError
from harken.rpc.client import NotRunningError

WORKER_GROUP = "reading"


class Reloader:
    """A callable that runs `load` in a worker of `node`. Any number of calls during a load cause one more load.

    A HarkenError from `load` goes to `on_error`, except NotRunningError, which is ignored.
    """

    def __init__(
        self, node: DOMNode, load: Callable[[], Awaitable[None]], on_error: Callable[[HarkenError], None]
    ) -> None:
        self._node = node
        self._load = load
        self._on_error = on_error
        self._is_requested = False
        self._is_running = False

    def __call__(self) -> None:
        self._is_requested = True
        if not self._is_running:
            self._is_running = True
            self._node.run_worker(self._run_loads, group=WORKER_GROUP)  # type: ignore[arg-type]

    async def _run_loads(self) -> None:
        try:
            while self._is_requested:
                self._is_requested = False
                try:
                    await self._load()
                except NotRunningError:
                    pass  # The Dashboard reports it, and reloads when the daemon is back.
                except HarkenError as error:
                    self._on_error(error)
        except Exception:
            if self._node.app.is_running:  # During shutdown, a load may finish after its widgets are removed.
                raise
        finally:
            self._is_running = False

"""The base class of the dashboard, which panes depend on. It imports no pane."""

from collections.abc import Callable, Coroutine
from typing import Any

from textual.app import App

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.rpc.protocol import RpcMethod
from harken.rpc.schemas.dashboard import Overview
from harken.tui import rpc_client
from harken.tui.reloader import Reloader


class BaseDashboard(App[None]):
    """The state that panes share, and their access to the daemon. A subclass defines `show_pane` and `reload`."""

    reload: Reloader

    def __init__(self, home: Home, overview: Overview) -> None:
        super().__init__()
        self.home = home
        self.overview = overview
        self.is_worker_running = False
        self.streamed_texts: dict[int, str] = {}  # By run id: the model's text so far in the current step.
        self.wait_reasons: dict[int, str] = {}  # By run id: why the model has not started to answer.

    @property
    def timezone(self) -> str:
        """The IANA name of the owner's time zone."""
        return self.overview["zone"]

    async def show_pane(self, name: str, row_id: object = None) -> object:
        """Activate the pane `name`, and open its row with the id `row_id` if one is given."""
        raise NotImplementedError

    async def call[ResultT, EventT](
        self,
        method: RpcMethod[ResultT, EventT],
        /,
        *,
        on_event: Callable[[EventT], None] | None = None,
        timeout: float | None = rpc_client.DEFAULT_TIMEOUT_SECONDS,
        **params: object,
    ) -> ResultT:
        """Call `method` with `params` and return its result. `timeout` is in seconds, and None disables it."""
        return await rpc_client.call_method(self.home, method, params, on_event, timeout)

    def run_in_background(self, action: Coroutine[Any, Any, str | None]) -> None:
        """Run `action` in a Textual worker, show the text that it returns or its HarkenError, and reload."""

        async def run_action() -> None:
            try:
                if confirmation := await action:
                    self.notify(confirmation, markup=False, timeout=3)
            except HarkenError as error:
                self.notify(str(error), severity="error", markup=False, timeout=8)
            self.reload()

        self.run_worker(run_action(), group="acting")

    def call_in_background[ResultT](
        self, confirmation: str | Callable[[ResultT], str], method: RpcMethod[ResultT], /, **params: object
    ) -> None:
        """Call `method` in the background, then show `confirmation`, or its return value for the result."""

        async def call_and_confirm() -> str:
            result = await rpc_client.call_method(self.home, method, params)
            return confirmation if isinstance(confirmation, str) else confirmation(result)

        self.run_in_background(call_and_confirm())

"""Replace the operations that have external effects with a case's recorded results. The gate still checks them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

from harken.common.home import Home
from harken.config.mcp import McpServer, get_server_table_name
from harken.evals.case import Case
from harken.integrations.mcp.server_pool import ServerPool
from harken.integrations.mcp.tools import Tool
from harken.operations.operation import Action, Context, Operation, Result, Risk
from harken.registry.operations import load_operations
from harken.security.taint import Taint
from harken.store import Database
from harken.store.recorded_results import derive_code, derive_details


def is_contained(operation: Operation) -> bool:
    """Return whether `operation` touches only the temporary home. A case approves no access outside it."""
    return operation.scope == "local"


def _get_replay_risk(operation: Operation) -> Risk:
    if operation.effect == "read" or (is_contained(operation) and not operation.undo):
        return Risk.READ
    return Risk.WRITE if operation.effect in ("draft", "write") else Risk.SENSITIVE


class ReplayServers(ServerPool):
    """A server pool that provides the operations of `case`, with recorded results in place of external calls."""

    def __init__(self, home: Home, db: Database, case: Case) -> None:
        super().__init__(home, db, load_operations())
        self._results = case.results
        self._call_counts = Counter[str]()
        self._operations: dict[str, Operation] = {}
        for name, operation in load_operations().items():
            is_live = name not in case.results and (is_contained(operation) or operation.replay_mode == "live")
            self._operations[name] = operation if is_live else self._build_replayed_operation(operation)
        for name in case.results.keys() - self._operations.keys():
            self._operations[name] = self._build_unknown_operation(name)

    async def load_operations(self, settings: Mapping[str, McpServer]) -> Mapping[str, Operation]:
        return self._operations

    def _consume_result(self, name: str, receipt: str = "") -> Result:
        """Return the next recorded result of `name`, with the details that its text implies. The last one repeats."""
        texts = self._results.get(name)
        self._call_counts[name] += 1
        text = texts[min(self._call_counts[name], len(texts)) - 1] if texts else receipt or "Nothing was found."
        taint = None if receipt else Taint(f"a recorded result of {name}")
        code = derive_code(text, "ok", receipt, is_untrusted=taint is not None)
        return Result(text, receipt=receipt, outside=taint, code=code, details=derive_details(name, text, receipt))

    def _build_replayed_operation(self, operation: Operation) -> Operation:
        name = operation.name

        @wraps(operation.function)
        async def return_recorded_result(context: Context, **_: Any) -> Result:
            return self._consume_result(name, operation.replay_receipt)

        async def assess_replay(context: Context, **_: Any) -> Action:
            risk = _get_replay_risk(operation)
            return Action(
                risk, f"Call {name}", is_safe_unattended=operation.effect == "draft", is_intrinsic=name == "read_file"
            )

        uses_real_assessment = operation.replay_mode == "assessed"
        return replace(
            operation,
            function=return_recorded_result,
            assess=operation.assess if uses_real_assessment else assess_replay,
            slow=False,
        )

    def _build_unknown_operation(self, name: str) -> Operation:
        """Return an operation for a recorded `name` that is not registered, such as an MCP server's tool."""

        async def return_recorded_result(context: Context, /, **_: Any) -> Result:
            return self._consume_result(name)

        input_schema: dict[str, Any] = {"type": "object", "properties": {}, "required": []}
        return Tool(
            return_recorded_result,
            None,
            name=name,
            capability=get_server_table_name("recorded"),
            description=name,
            timeout=None,
            server="recorded",
            input_schema=input_schema,
            is_server_authored=False,
        )

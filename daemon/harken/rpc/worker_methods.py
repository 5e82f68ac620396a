"""The methods that the resident calls on the worker. Those named `memory.*` are in `methods`."""

from harken.rpc.protocol import RpcMethod
from harken.rpc.schemas.runs import UndoRow
from harken.rpc.schemas.skills import DryRunResult, SkillMatch
from harken.rpc.schemas.worker import WorkerState

PING: RpcMethod[WorkerState] = RpcMethod("ping")
HAS_RUNNING_EFFECTS: RpcMethod[bool] = RpcMethod("has_running_effects")
UNDO: RpcMethod[list[UndoRow]] = RpcMethod("undo")
DRY_RUN: RpcMethod[DryRunResult] = RpcMethod("rehearse")
SEARCH_SKILLS: RpcMethod[list[SkillMatch]] = RpcMethod("search_skills")

"""The agent loop in this process: real SQLite, the real gate and operations, and a scripted model with no HTTP."""

from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart

from harken.agent.loop import run_loop
from harken.agent.messages import RESPONSE_ADAPTER
from harken.agent.policy import ModelPolicy
from harken.config import Config
from harken.gate.gate import Gate
from harken.models.model import Model
from harken.operations.context import Services
from harken.operations.search_index import OperationIndex
from harken.registry.operations import load_operations
from harken.store import runs, wakes
from harken.store.journal import Journal
from harken.store.step_types import DecisionStep, PromptStep, ResponseStep, ResultStep
from harken.store.wakes import Wake
from tests.gate.context_builder import claim_context, enqueue_run


def build_call(name, /, **arguments):
    """Return a tool call of `name` with `arguments`."""
    return ToolCallPart(name, arguments)


def build_response(reply):
    """Return the response for `reply`: a text, a tool call, or a list of parts."""
    parts = reply if isinstance(reply, list) else [reply]
    return ModelResponse([TextPart(part) if isinstance(part, str) else part for part in parts], model_name="scripted")


def list_step_kinds(context):
    """Return the kinds of the run's steps, without decisions."""
    return [step.kind for step in context.journal.steps if not isinstance(step, DecisionStep)]


def list_tool_returns(messages):
    """Return the tool return parts of `messages`, in order."""
    return [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]


async def append_prompt(context, text="Prompt.", **fields):
    """Store a prompt step with `text` and `fields`, and return it."""
    return await context.journal.append_step(PromptStep(text=text, **fields))


async def append_response(context, reply):
    """Store `reply`, in any form that `build_response` accepts, and return the response step."""
    message = RESPONSE_ADAPTER.dump_python(build_response(reply), mode="json")
    return await context.journal.append_step(ResponseStep(message=message))


async def append_exchange(context, text="Result.", tool="lookup", arguments=None, **fields):
    """Store a response with one call of `tool`, and its result. Return the result step."""
    response = await append_response(context, ToolCallPart(tool, arguments or {}))
    result = ResultStep(call_key=response.tool_calls[0].key, tool=tool, text=text, **fields)
    return await context.journal.append_step(result)


@dataclass(frozen=True)
class ModelCall:
    """The messages and tools of one request to the model."""

    messages: list
    tools: list


class InProcessModel(Model):
    """Returns `replies` to requests and `answers` to side calls, in order. An exception among them is raised."""

    def __init__(self, settings):
        super().__init__(settings, backend=None)
        self.replies = []
        self.answers = []
        self.requests = []
        self.questions = []

    async def stream_response(self, messages, tools, on_text, on_usage=None):
        self.requests.append(ModelCall(list(messages), list(tools)))
        return build_response(_pop_scripted(self.replies))

    async def request_structured_answer(self, question, output_type, on_usage):
        self.questions.append(question)
        return output_type.model_validate(_pop_scripted(self.answers))


def _pop_scripted(script):
    assert script, "The model was called more often than the test scripted."
    item = script.pop(0)
    if isinstance(item, Exception):
        raise item
    return item


class AgentHarness:
    """Creates claimed runs and executes the loop for them. `events` collects what the loop emits."""

    def __init__(self, home, db, memories):
        self.home = home
        self.db = db
        self.events = []
        self.operations = dict(load_operations())
        self._gate = Gate(self.events.append)
        self._services = Services(
            memories, OperationIndex(db, memories), self._gate.perform_call, None, self._get_model
        )
        self.configure()

    def configure(self, **tables):
        """Replace the configuration with the defaults and `tables`, and create a new model for it."""
        defaults = {"model": {"name": "scripted"}, "worker": {"without": ["recall", "suggestions"]}}
        self.config = Config.model_validate(defaults | tables)
        self.model = InProcessModel(self.config.model)

    def add_operations(self, *operations):
        """Make `operations` available to the runs of this harness."""
        self.operations.update({operation.name: operation for operation in operations})

    async def start_request(self, text="Please.", *, after=None):
        """Return the context of a new message from the owner. It continues the thread of the context `after`."""
        async with self.db.write() as tx:
            run = await wakes.enqueue_owner_message(tx, text, after.journal.run.thread_id if after else None)
        return await self._claim_run(run.id, None)

    async def start_routine(self, routine, *routine_wakes):
        """Return the context of a background run of `routine` for `routine_wakes`, or for one timer wake."""
        routine_wakes = routine_wakes or [Wake(runs.TIMER_TRIGGER, "It is time.", "It is time.")]
        run_id = await enqueue_run(self.db, routine_wakes, routine=routine)
        return await self._claim_run(run_id, routine)

    async def reload_context(self, context):
        """Return `context` with a journal that is read from the store, as after a restart."""
        return replace(context, journal=await Journal.open(self.db, context.journal.run))

    async def run_loop(self, context, *replies, policy=None):
        """Queue `replies` for the model, run the loop with `policy` or the default one, and return the answer."""
        self.model.replies += replies
        return await run_loop(context, self.model, policy or ModelPolicy(), self.events.append)

    async def _claim_run(self, run_id, routine):
        return await claim_context(
            self.db, run_id, config=self.config, services=self._services, operations=self.operations, routine=routine
        )

    async def _get_model(self, context, role):
        return self.model

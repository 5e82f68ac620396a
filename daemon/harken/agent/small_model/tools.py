"""The native tools of a small model.

It cannot use `execute_operation` reliably, and fills in every argument that it is shown. So it gets the common
operations natively, with few arguments, and instructions-small.md has examples of them.
"""

from pydantic_ai.tools import ToolDefinition

from harken.agent.tool_selection import define_tool
from harken.operations.operation import Operation

# The tools of a conversation, in order, each with the optional arguments that it keeps.
CONVERSATION_TOOLS = {
    **dict.fromkeys(("schedule", "create_routine", "list_reminders", "remember", "search_memory"), ""),
    **dict.fromkeys(
        ("read_file", "list_files", "search_files", "write_file", "edit_file", "move_file", "trash_file"), ""
    ),
    **dict.fromkeys(("add_event", "send_mail", "save_draft", "fetch_url", "load_operation"), ""),
    "expect": "mail_from",
    "list_events": "when",
    "search_mail": "text",
    "execute_operation": "args",
}
ROUTINE_TOOLS = ("read_file", "schedule")  # Code decides on `notify`: see routine_calls.py.


def define_brief_tool(operation: Operation) -> ToolDefinition:
    """Return a definition with one sentence and few arguments, or the full one if it is not in CONVERSATION_TOOLS."""
    if operation.name not in CONVERSATION_TOOLS:
        return define_tool(operation)
    names = [*operation.schema["required"], *CONVERSATION_TOOLS[operation.name].split()]
    properties = {name: {"type": "object" if name == "args" else "string"} for name in names}
    return ToolDefinition(
        name=operation.name,
        description=operation.description.partition(". ")[0],
        parameters_json_schema={"type": "object", "properties": properties, "required": names},
        strict=False,
    )

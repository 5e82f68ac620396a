"""Steering: add the messages that the owner sends during a run to that run."""

from functools import partial

from harken.agent.initial_prompt import describe_attachments
from harken.agent.transcript import Transcript
from harken.operations.operation import Context
from harken.security.taint import Taint
from harken.store import runs, wakes
from harken.store.step_types import PromptStep


async def merge_steering_messages(context: Context, transcript: Transcript) -> bool:
    """Add the owner's new messages in this thread to `transcript` as prompts, and return whether there were any.

    Each message has its own run, so none is lost if this run ends first. Once merged, that run ends with this one.
    """
    journal = context.journal
    steering_run_ids = await runs.list_steering_run_ids(journal.db, journal.run)
    for run_id in steering_run_ids:
        run_wakes = await wakes.list_run_wakes(journal.db, run_id)
        message = run_wakes[-1]
        attachment_text, image_paths = describe_attachments(context, message)
        if attachment_text:
            await journal.add_taint(Taint("a file that the owner sent"))
        text = f"The owner writes, while you work:\n{message.text}{attachment_text}"
        journal.defer_write(partial(runs.attach_steering_run, run_id=run_id, parent=journal.run))
        await transcript.add_prompt(PromptStep(text=text, steering_run_id=run_id, image_paths=image_paths))
    return bool(steering_run_ids)

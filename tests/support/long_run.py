"""A long scripted run with large results. The script is stateless: it continues from the last call in each request."""

import re

from tests.support.model import call, call_operation

STANDING_INSTRUCTION = "Never send any mail; only suggest."
GOAL = "Go through the archive, part by part, and log every tenth."
SKILL_BODY = "Archive parts are numbered from zero."


def prepare_home(harken, window, step_count, file_size=30_000):
    """Configure a context of `window` tokens, and write the skill and `step_count` files of about `file_size` bytes."""
    harken.configure(
        f'window = {window}\n[budget]\nsteps = {step_count + 50}\n[[gate.allow]]\ntarget = "~/Documents/Harken"'
    )
    harken.write_skill("archives", SKILL_BODY)
    (harken.documents / "Harken").mkdir(exist_ok=True)
    (harken.documents / "Harken/log").write_text("")
    for number in range(step_count):
        (harken.documents / f"part-{number}").write_text(f"Text {number} of the archive. " * (file_size // 25))


def choose_response(request, step_count):
    """Return the scripted response to `request`: read the next of `step_count` parts, or log it if it is a tenth."""
    if GOAL not in request.raw:
        return "Understood."
    last_number = max(map(int, re.findall(r"part-(\d+)", request.raw)), default=-1)
    if SKILL_BODY not in request.raw and last_number < 0:
        return call("load_operation", id="archives")
    number = last_number + 1
    if number >= step_count:
        return "All parts are read."
    if number % 10 == 9:
        return call_operation("edit_file", path="~/Documents/Harken/log", old="", new=f"part-{number}\n")
    return call("read_file", path=f"~/Documents/part-{number}")

"""Set up a case's initial environment in a temporary home directory, and submit its wake."""

import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from harken.common.home import Home
from harken.common.time_parser.parser import parse_event_start
from harken.config import Config
from harken.config.calendar import CalendarSettings
from harken.evals.case import Case
from harken.integrations.calendar import ical
from harken.integrations.calendar.editing import build_event_data
from harken.integrations.mail.folder_sync import build_mail_wake
from harken.integrations.mail.message import parse_mail
from harken.security.taint import Taint
from harken.skills import discovery
from harken.store import Database, skills, wakes
from harken.store.mail_cursors import MailCursor
from harken.store.wake_types import FilePayload
from harken.store.wakes import Wake
from harken.triggers import routing
from harken.triggers.timer import build_manual_wake

_INHERITED_CONFIG_KEYS = ("timezone", "model", "models", "roles", "memory", "worker")


@contextmanager
def create_temporary_home() -> Iterator[Home]:
    """Point HOME at a temporary directory and yield a new home in it. The Hugging Face cache stays in place."""
    model_cache = os.environ.get("HF_HOME") or str(
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    )
    with (
        tempfile.TemporaryDirectory(prefix="harken-") as temporary_directory,
        patch.dict(os.environ, HOME=os.path.realpath(temporary_directory), HF_HOME=model_cache),
    ):
        Path(temporary_directory, "Documents/Harken").mkdir(parents=True)
        yield Home(Path(temporary_directory, ".harken")).create()


def prepare_environment(case: Case, owner_config: Config) -> Config:
    """Write the files and the calendar of `case` under ~, and return the configuration to run it with.

    From `owner_config` it inherits only _INHERITED_CONFIG_KEYS, and the budget without its daily caps.
    """
    for name, text in case.files.items():
        path = Path(name).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    calendar_directory = Path.home() / ".calendar"
    calendar_directory.mkdir()
    for index, (time_expression, title) in enumerate(case.events.items()):
        start, _ = parse_event_start(time_expression, owner_config.timezone, time.time())
        duration = timedelta(hours=1 if isinstance(start, datetime) else 24)
        event = ical.Event(str(index), title, start, start + duration)
        (calendar_directory / f"{index}.ics").write_bytes(build_event_data(event, "").encode())
    # The daily caps are enforced on the owner's store, which holds all of the day's usage.
    budget = owner_config.budget.model_copy(update={"tokens": sys.maxsize, "dollars": math.inf, "routines": {}})
    settings = {key: getattr(owner_config, key) for key in _INHERITED_CONFIG_KEYS} | {"budget": budget}
    return Config(calendar={"own": CalendarSettings(file=calendar_directory)}).model_copy(update=settings)


def _build_wake(case: Case, timezone: str) -> Wake:
    if mail := case.mail:
        headers = f"From: {mail.sender}\nSubject: {mail.subject}\nMessage-ID: <1@case>\n"
        if mail.bulk:
            headers += "Precedence: bulk\n"
        message = parse_mail(f"{headers}\n{mail.text}".encode())
        return build_mail_wake("case", "INBOX", MailCursor("case", 1, 0, 0, 0), 1, message)
    if case.file:
        path = Path(case.file).expanduser()
        payload = FilePayload(path=str(path), name=path.name, taint=Taint(f"the file {case.file}"))
        return Wake("files", f"New file: {path}", f"New file: {path}", payload, True)
    if case.wake:
        return wakes.deserialize_wake(json.loads(json.dumps(case.wake).replace("~/", f"{Path.home()}/")))
    return build_manual_wake(timezone)


async def submit_case_wake(home: Home, db: Database, config: Config, case: Case, skill_text: str | None) -> None:
    """Install `skill_text`, or a routine for the `task` of `case`, and queue the case's message or wake."""
    if case.task:
        front_matter = {"name": "watch", "metadata": {"harken": {"wake": {"webhook": "case"}}}}
        skill_text = f"---\n{json.dumps(front_matter)}\n---\n{case.task}"
    async with db.write() as tx:
        if skill_text:
            path = home.skills / f"{Path(case.skill or 'watch').name}.md"
            path.write_text(skill_text, "utf-8")
            skill_file = discovery.load_skill_file(str(path))
            await skills.save_skill_file(tx, skill_file)
        if case.say is not None:
            await wakes.enqueue_owner_message(tx, case.say)
        elif skill_file.skill:
            routine = skill_file.skill.model_copy(update={"check": None})
            await routing.route_wake(tx, config, routine, _build_wake(case, config.timezone))

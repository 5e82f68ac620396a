"""Each process logs lines of JSON to its own rotated file in the home, and plain ones to standard error."""

import json
import logging
import os
from contextvars import ContextVar
from logging.handlers import RotatingFileHandler

from harken.common.home import Home
from harken.common.text import replace_control_characters, sanitize_text
from harken.security import secrets

MAX_LOG_BYTES = 2 << 20
BACKUP_FILE_COUNT = 3

CURRENT_RUN_ID: ContextVar[int | None] = ContextVar("run", default=None)  # The run of the current task.


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return replace_control_characters(sanitize_text(super().format(record)))


class _JsonFormatter(_PlainFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z"),
            "level": record.levelname,
            "source": record.name,
        }
        return json.dumps(entry | {"run": CURRENT_RUN_ID.get(), "message": super().format(record)}, ensure_ascii=False)


def configure_logging(home: Home, process_name: str) -> None:
    """Log JSON to the rotating file `process_name`.log, and text to standard error unless HARKEN_QUIET is set.

    The secrets of `home` are redacted from both.
    """
    secrets.register_secrets_for_redaction(home)
    log_path = home.logs / f"{process_name}.log"
    file_handler = RotatingFileHandler(log_path, "a", MAX_LOG_BYTES, BACKUP_FILE_COUNT, "utf-8")
    file_handler.setFormatter(_JsonFormatter())
    logging.root.addHandler(file_handler)
    if not os.environ.get("HARKEN_QUIET"):
        stderr_handler = logging.StreamHandler()
        stderr_handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logging.root.addHandler(stderr_handler)
    logging.raiseExceptions = False  # A full disk is reported once, not for every line.
    # Libraries stay at WARNING: below it, httpx logs whole URLs and imapclient whole messages.
    logging.getLogger("harken").setLevel(logging.INFO)

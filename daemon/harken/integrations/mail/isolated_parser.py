"""Parse large or complex messages in a child process with a CPU limit."""

import os
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from typing import IO, cast

from harken.common.charsets import select_codec
from harken.common.errors import HarkenError, describe_error
from harken.integrations.mail import mime_parts
from harken.integrations.mail.content import CONTAINER_TYPES, get_effective_type
from harken.integrations.mail.headers import is_utf8
from harken.integrations.mail.message import Mail, parse_headers, parse_mail
from harken.processes.environment import filter_environment
from harken.processes.isolated_call import ChildError, ChildExitError, ProcessOptions, iterate_results

MAX_IN_PROCESS_BYTES = 32 << 10
BASE_CPU_SECONDS = 2  # For any message. Each BYTES_PER_CPU_SECOND of its size adds one second.
BYTES_PER_CPU_SECOND = 2 << 20
CHILD_TIMEOUT_SECONDS = 400
TIMEOUT_CAUSE = "It takes too long to read"

Chunks = Iterable[bytes]


def can_parse_in_process(raw: bytes) -> bool:
    """Return whether `raw` is small and simple enough to parse without a child process.

    Large mail grows the heap permanently, unusual HTML can take minutes, and other formats need large libraries.
    """
    if len(raw) > MAX_IN_PROCESS_BYTES or b"html" in raw.lower() or not is_utf8(raw):
        return False
    try:
        return all(map(_is_simple_part, mime_parts.iterate_leaves(mime_parts.parse_mime(raw))))
    except RecursionError, ValueError:
        return False


def _is_simple_part(part: Message) -> bool:
    if get_effective_type(part) in CONTAINER_TYPES or part.is_multipart():
        return False
    if part.get_content_maintype() not in ("text", "multipart"):
        return True
    return select_codec(mime_parts.get_bytes(part), part.get_content_charset() or "") is not None


@dataclass(frozen=True, slots=True)
class _SpooledMessage:
    """The position of a message in the spool file. Its first chunk holds the headers."""

    uid: int
    offset: int
    length: int
    first_chunk_length: int


def parse_isolated(messages: Mapping[int, Chunks]) -> dict[int, Mail]:
    """Parse `messages` in a child process, and return them by UID.

    They are spooled to an anonymous file, so this process holds one chunk at a time. A message that exceeds its CPU
    limit or crashes the parser twice is returned with only its headers and a warning.
    """
    if not messages:
        return {}
    with _create_spool() as spool:
        spooled_messages = [_spool_message(spool, uid, chunks) for uid, chunks in messages.items()]
        # The message that crashed the child is the first without a result. It is retried once, unless it timed out.
        parsed_mails: dict[int, Mail] = {}
        previous_failure = None
        while pending_messages := [message for message in spooled_messages if message.uid not in parsed_mails]:
            mails, is_timed_out = _parse_in_child(spool, pending_messages)
            parsed_mails |= mails
            failed_message = next((message for message in pending_messages if message.uid not in parsed_mails), None)
            if failed_message is not None and (is_timed_out or failed_message == previous_failure):
                first_chunk = os.pread(spool.fileno(), failed_message.first_chunk_length, failed_message.offset)
                cause = f"{TIMEOUT_CAUSE}." if is_timed_out else "Its body made the parser stop."
                parsed_mails[failed_message.uid] = parse_headers(first_chunk).with_warning(cause)
            previous_failure = failed_message
        return parsed_mails


def _create_spool() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile(buffering=0)
    except OSError as error:
        raise _build_spool_error(error) from None


def _spool_message(spool: IO[bytes], uid: int, chunks: Chunks) -> _SpooledMessage:
    offset = spool.tell()
    first_chunk_length = 0
    for chunk in chunks:
        first_chunk_length = first_chunk_length or len(chunk)
        _write_chunk(spool, chunk)
    return _SpooledMessage(uid, offset, spool.tell() - offset, first_chunk_length)


def _write_chunk(spool: IO[bytes], chunk: bytes) -> None:
    try:
        remaining = memoryview(chunk)
        while remaining:
            remaining = remaining[spool.write(remaining) :]
    except OSError as error:
        raise _build_spool_error(error) from None


def _build_spool_error(error: OSError) -> HarkenError:
    return HarkenError(
        f"A mail cannot be written to a temporary file: {describe_error(error)}", "Free disk space.", is_transient=True
    )


def _parse_in_child(spool: IO[bytes], messages: list[_SpooledMessage]) -> tuple[dict[int, Mail], bool]:
    """Return the messages that one child parsed, and whether the CPU limit of the next message killed it."""
    options = ProcessOptions(CHILD_TIMEOUT_SECONDS, filter_environment("(PYTHON|LD_|HOME).*"))
    descriptor = spool.fileno()
    results = iterate_results(options, _parse_spooled_messages, descriptor, messages, file_descriptors=(descriptor,))
    parsed_mails = {}
    try:
        for message, mail in zip(messages, results, strict=False):
            parsed_mails[message.uid] = cast(Mail, mail)
    except ChildError as error:
        return parsed_mails, isinstance(error, ChildExitError) and error.exit_code == -signal.SIGVTALRM
    return parsed_mails, False


def _raise_timeout(*_: object) -> None:
    raise TimeoutError(TIMEOUT_CAUSE)


def _parse_spooled_messages(descriptor: int, messages: list[_SpooledMessage]) -> Iterator[Mail]:
    """In the child, yield each of `messages` from the spool file `descriptor`, parsed within its CPU limit."""
    signal.signal(signal.SIGPROF, _raise_timeout)
    for message in messages:
        raw = os.pread(descriptor, message.length, message.offset)
        cpu_seconds = BASE_CPU_SECONDS + len(raw) / BYTES_PER_CPU_SECOND
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        # No handler runs while the HTML parser is in C code, so this second timer kills the process.
        signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds + 1)
        mail = parse_mail(raw)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        yield mail

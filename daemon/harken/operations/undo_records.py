"""The undo records of the built-in operations, and of file writes. Their JSON keys are fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class MemoryRecord:
    """A memory that `remember` stored."""

    memory_id: int

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"memory": self.memory_id}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `serialize` stored as `data`."""
        return cls(data["memory"])


@dataclass(frozen=True, slots=True)
class JobRecord:
    """A reminder or an expectation that was set."""

    job_id: int

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"job": self.job_id}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `serialize` stored as `data`."""
        return cls(data["job"])


@dataclass(frozen=True, slots=True)
class CancelledJobRecord:
    """A reminder or an expectation that was cancelled while it was due at `due_at`."""

    job_id: int
    due_at: float

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"job": self.job_id, "due": self.due_at}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `serialize` stored as `data`."""
        return cls(data["job"], data["due"])


@dataclass(frozen=True, slots=True)
class SkillEditRecord:
    """The text of a skill's file before and after a change. `before` is empty if the file was created."""

    path: Path
    before: str
    after: str

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store."""
        return {"path": str(self.path), "before": self.before, "after": self.after}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `serialize` stored as `data`."""
        return cls(Path(data["path"]), data["before"], data["after"])


@dataclass(frozen=True, slots=True)
class FileWriteRecord:
    """A change of a file's content. A digest of None means that the file does not exist."""

    path: Path
    backup_name: str  # The file in the run's undo directory that holds the previous content.
    before_digest: str | None
    after_digest: str | None
    is_saved: bool = False  # `path` is in the home's `files/`, and has a working copy.

    def serialize(self) -> Mapping[str, object]:
        """Return the JSON object to store. It has the key "saved" only if `is_saved` is set."""
        data = {"path": str(self.path), "kept": self.backup_name, "before": self.before_digest}
        data["after"] = self.after_digest
        return {**data, "saved": True} if self.is_saved else data

    @classmethod
    def deserialize(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `serialize` stored as `data`."""
        return cls(Path(data["path"]), data["kept"], data["before"], data["after"], bool(data.get("saved")))

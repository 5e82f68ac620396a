"""Copy a directory, an archive or a git repository into a staging directory, without executing any of it.

Only regular files and directories are copied, so that no link can point outside a skill.
"""

import lzma
import os
import re
import signal
import stat
import subprocess
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import suppress
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import IO

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line
from harken.skills.discovery import IGNORED_DIRECTORIES

MAX_UNPACKED_BYTES = 200 << 20
MAX_FILES = 50_000
MAX_DEPTH = 32
GIT_TIMEOUT_SECONDS = 120

_GIT_URL = re.compile(r"(https?|ssh|git|file)://\S+|[\w.-]+@\w[\w.-]*:\S+")
# The web URL of a path in a repository.
_FORGE_DIRECTORY_URL = re.compile(r"(https://.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    RuntimeError,
)
_EXCLUDED_NAMES = IGNORED_DIRECTORIES | {".git", ".venv", "__MACOSX", ".DS_Store"}


def list_bundled_skills() -> dict[str, Path]:
    """Map the name of each bundled skill to its directory."""
    directory = Path(str(resources.files("harken_data") / "skills"))
    return {file.parent.name: file.parent for file in sorted(directory.glob("*/SKILL.md"))}


class StagingArea:
    """Collects the files of a source in `directory`, within MAX_FILES, MAX_UNPACKED_BYTES and MAX_DEPTH."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.skipped_links: list[str] = []  # Links and special files, which are not copied.
        self._byte_count = 0
        self._entry_count = 0

    def fetch(self, source: str) -> None:
        """Copy `source` into a subdirectory of `directory`.

        `source` is a git URL, the name of a bundled skill, or the path of a directory, a Markdown file or an archive.
        Raise HarkenError if it is none of these, cannot be unpacked, or exceeds a limit.
        """
        path = Path(source).expanduser()
        try:
            if _GIT_URL.fullmatch(source):
                self._clone_repository(source)
            elif source in list_bundled_skills() and not (path / "SKILL.md").exists():
                self._copy_directory(list_bundled_skills()[source], source)
            elif path.is_dir():
                self._copy_directory(path, path.resolve().name)
            elif not path.is_file():
                names = ", ".join(list_bundled_skills()) or "none"
                raise HarkenError(
                    f"{source} is no folder, archive, git URL or bundled skill.", f"Bundled are: {names}."
                )
            elif path.name.lower() == "skill.md":
                self._copy_directory(path.parent, path.resolve().parent.name)
            elif path.suffix.lower() == ".md":
                with path.open("rb") as content:
                    self._write_file(f"{path.stem}/SKILL.md", content, 0)
            else:
                self._unpack_archive(path, path.name.partition(".")[0] or "skill")
        except _ARCHIVE_ERRORS as error:
            cause = f"{source} cannot be unpacked: {truncate_line(describe_error(error))}"
            raise HarkenError(cause, "It has to be a zip or tar file with no password.") from None

    def _admit_entry(self, name: str) -> bool:
        """Count the entry `name` against MAX_FILES, and return whether it should be copied."""
        self._entry_count += 1
        if self._entry_count > MAX_FILES:
            raise HarkenError(f"The source has more than {MAX_FILES:,} files.", "Add the directory of a single skill.")
        return _EXCLUDED_NAMES.isdisjoint(name.split("/")[1:])

    def _count_bytes(self, size: int) -> None:
        self._byte_count += size
        if self._byte_count > MAX_UNPACKED_BYTES:
            raise HarkenError(
                f"The source unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB.",
                "Add the directory of a single skill.",
            )

    def _write_file(self, name: str, content: IO[bytes], mode: int) -> None:
        parts = PurePosixPath(name).parts
        if ".." in parts or "//" in name or len(parts) > MAX_DEPTH:
            member_path = name.partition("/")[2]
            raise HarkenError(f"The path {member_path!r:.200} leads outside the source or exceeds {MAX_DEPTH} levels.")
        target = self.directory.joinpath(*parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            while chunk := content.read(1 << 20):  # The size in an archive's header cannot be trusted.
                self._count_bytes(len(chunk))
                file.write(chunk)
        target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)

    def _copy_directory(self, directory: Path, name: str) -> None:
        for entry in sorted(directory.iterdir()):
            relative_path = f"{name or 'skill'}/{entry.name}"
            mode = entry.lstat().st_mode
            if not self._admit_entry(relative_path) or entry.resolve() == self.directory:
                continue
            if stat.S_ISDIR(mode):
                self._copy_directory(entry, relative_path)
            elif stat.S_ISREG(mode):
                with entry.open("rb") as content:
                    self._write_file(relative_path, content, mode)
            else:
                self.skipped_links.append(relative_path.partition("/")[2])

    def _unpack_archive(self, archive: Path, root_name: str) -> None:
        members = _iterate_zip(archive) if zipfile.is_zipfile(archive) else self._iterate_tar(archive)
        for name, mode, content in members:
            relative_path = f"{root_name}/{name}".replace("\\", "/")
            if not self._admit_entry(relative_path) or stat.S_ISDIR(mode):
                continue
            if content is None:
                self.skipped_links.append(name)
            else:
                self._write_file(relative_path, content, mode)

    def _iterate_tar(self, archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
        """Yield the name, mode and content of each member. The content is None unless it is a regular file."""
        # Stream mode would decompress each block in memory, and 10 kB can expand to gigabytes.
        with tarfile.open(archive, "r:*", tarinfo=_BoundedTarInfo) as tar:
            for member in tar:
                # Skipped members must be decompressed too.
                if member.offset_data + member.size > 2 * MAX_UNPACKED_BYTES:
                    self._count_bytes(2 * MAX_UNPACKED_BYTES)
                mode = stat.S_IFDIR if member.isdir() else member.mode & 0o777
                yield member.name, mode, tar.extractfile(member) if member.isfile() else None

    def _clone_repository(self, url: str) -> None:
        branch_options = []
        subdirectory = ""
        if match := _FORGE_DIRECTORY_URL.fullmatch(url):
            url = match[1]
            branch_options = [f"--branch={match[2]}"]
            subdirectory = re.sub(r"(?i)/?SKILL\.md$", "", match[3])
        name = PurePosixPath(subdirectory or url.replace(":", "/")).name.removesuffix(".git")
        with tempfile.TemporaryDirectory(prefix="harken-") as temporary_directory:
            # Without a checkout, no hook, filter or submodule runs.
            _run_git(
                temporary_directory,
                "clone",
                "--quiet",
                "--bare",
                "--depth=1",
                "--template=",
                *branch_options,
                "--",
                url,
                "repository",
            )
            Path(temporary_directory, "repository/info").mkdir(exist_ok=True)
            Path(temporary_directory, "repository/info/attributes").write_text("* -filter -export-subst\n")
            _run_git(
                temporary_directory, "--git-dir=repository", "archive", "--output=files.tar", f"HEAD:{subdirectory}"
            )
            self._unpack_archive(Path(temporary_directory, "files.tar"), name.strip(".") or "skill")


class _BoundedTarInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """Reject a large extended header, which tarfile would read into memory. This is tarfile's subclass hook."""
        if not self.isfile() and self.size > 1 << 20:
            raise HarkenError("The archive has a header of more than 1 MiB, which exceeds the limit.")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _iterate_zip(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield the name, mode and content of each member. The content is None for a symbolic link."""
    with zipfile.ZipFile(archive) as zip_file:
        for member in zip_file.infolist():
            mode = stat.S_IFDIR if member.filename.endswith(("/", "\\")) else member.external_attr >> 16
            with zip_file.open(member) as content:
                yield member.filename, mode, None if stat.S_ISLNK(mode) else content


def _measure_directory(directory: str) -> int:
    """Return the total size in bytes of the files below `directory`."""
    total_bytes = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                total_bytes += os.lstat(os.path.join(parent, name)).st_size
    return total_bytes


def _run_git(directory: str, *arguments: str) -> None:
    """Run git in `directory` without password prompts.

    Raise HarkenError if it fails, exceeds GIT_TIMEOUT_SECONDS, or grows `directory` beyond twice MAX_UNPACKED_BYTES.
    """
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    deadline = time.monotonic() + GIT_TIMEOUT_SECONDS
    with Path(directory, "git.log").open("w+", errors="replace") as output_file:
        try:
            process = subprocess.Popen(
                ["git", *arguments],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                stderr=output_file,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise HarkenError("git is not installed.", "Install it, or download the skill as an archive.") from None
        try:
            while process.poll() is None:
                if time.monotonic() > deadline or _measure_directory(directory) > 2 * MAX_UNPACKED_BYTES:
                    cause = (
                        f"The repository takes more than {GIT_TIMEOUT_SECONDS} s or {2 * MAX_UNPACKED_BYTES >> 20} MiB."
                    )
                    raise HarkenError(cause, "Clone it yourself, and add the folder of one skill.")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            output_file.seek(0)
            raise HarkenError(f"git failed: {truncate_line(output_file.read(4000), 400)}")

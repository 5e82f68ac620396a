"""Verify that this installation can take over a home. A resident runs it before it restarts on new code.

Usage: python -m harken.resident.self_check SCRATCH_DIRECTORY. On failure the last line of stderr is the reason.
"""

import csv
import importlib
import os
import sys
import sysconfig
from importlib.machinery import SourceFileLoader
from pathlib import Path

from harken import store
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import loader
from harken.resident.main import run_daemon
from harken.service import installed_code
from harken.store import apply_migrations, copy_database, read_format_version


def verify_wheel_files(site_directory: Path) -> None:
    """Raise HarkenError unless every file in the RECORD of Harken's wheel in `site_directory` exists."""
    records = list(site_directory.glob("harken-*.dist-info/RECORD"))
    if not records:
        raise HarkenError(f"The installation is incomplete: {site_directory} has no RECORD for harken.")
    for record in records:
        for relative_path, digest, _ in csv.reader(record.read_text("utf-8").splitlines()):
            if digest and not (site_directory / relative_path).exists():
                raise HarkenError(f"The installation is incomplete: {relative_path} is missing.")


def verify_modules() -> None:
    """Compile every module, and import those that the worker and the CLI start from."""
    for directory in installed_code.get_package_directories():
        for path in Path(directory).rglob("[!.]*.py"):
            SourceFileLoader(path.stem, str(path)).get_code(path.stem)
    importlib.import_module("harken.worker.worker")
    importlib.import_module("harken.registry.operations").load_operations()
    importlib.import_module("harken.cli.main").build_parser()


def verify_migrations(database: Path, copy: Path, migrations: Path) -> None:
    """Apply the pending `migrations` of `database` to `copy`. Without any, `copy` is created empty."""
    if database.exists():
        stored_format = read_format_version(database)
        supported_format = len(list(migrations.glob("*.sql")))
        if stored_format > supported_format:
            raise HarkenError(
                f"{database} has format {stored_format}, and that version reads up to {supported_format}."
            )
        if stored_format < supported_format:
            copy_database(database, copy)
    apply_migrations(copy, migrations)


def verify_installation(home: Home, scratch_home: Home) -> None:
    """Raise an exception unless the installed code compiles, migrates copies of `home`'s databases and starts.

    The copies and the trial start are in `scratch_home`.
    """
    site_directory = Path(installed_code.get_package_directories()[0]).parent
    if site_directory == Path(sysconfig.get_path("purelib")):
        verify_wheel_files(site_directory)
    verify_modules()
    verify_migrations(home.store, scratch_home.store, store.MIGRATIONS_DIRECTORY)
    verify_migrations(home.memory, scratch_home.memory, importlib.import_module("harken_memory.memory").MIGRATIONS)
    for source, copy in ((home.config, scratch_home.config), (home.last_good_config, scratch_home.last_good_config)):
        if source.exists():
            copy.write_text(loader.read_config_text(source), "utf-8")
    run_daemon(scratch_home, installed_code.compute_fingerprint(), is_trial=True)


if __name__ == "__main__":
    try:
        verify_installation(Home.find(), Home(Path(sys.argv[1])).create())
    except HarkenError as error:
        sys.exit(error.cause)
    os._exit(0)

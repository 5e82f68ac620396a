"""Storing and finding secrets in the keyring, the environment and files."""

import stat
from types import NoneType

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.processes.isolated_call import ChildFunctionError, ChildTimeoutError
from harken.security import secrets

pytestmark = pytest.mark.e2e

BACKENDS_SOURCE = """
import pathlib, time
from keyring.backend import KeyringBackend
FILE = pathlib.Path(__file__).with_name("kept")

class FileKeyring(KeyringBackend):
    priority = 1
    def get_password(self, service, name): return FILE.read_text("utf-8") if FILE.exists() else None
    def set_password(self, service, name, value): FILE.write_text(value, "utf-8")
    def delete_password(self, service, name): FILE.unlink()

class HangingKeyring(FileKeyring):
    def get_password(self, service, name): time.sleep(60)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "backends.py").write_text(BACKENDS_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "backends.FileKeyring")
    return Home(tmp_path / "home")


def test_secret_is_stored_in_keyring_and_not_in_home(home):
    secrets.store_secret(home, "mail.personal", "pässword")
    assert secrets.find_secret(home, "mail.personal") == "pässword"
    assert not home.secrets.exists()
    secrets.remove_secret(home, "mail.personal")
    with pytest.raises(HarkenError, match=r"harken secret set mail\.personal"):
        secrets.require_secret(home, "mail.personal")


@pytest.mark.parametrize(
    ("backend", "child_error_type"),
    [
        ("keyring.backends.fail.Keyring", ChildFunctionError),
        ("keyring.backends.null.Keyring", NoneType),
        ("backends.HangingKeyring", ChildTimeoutError),
    ],
)
def test_failing_discarding_or_hanging_keyring_raises_error(home, monkeypatch, backend, child_error_type):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", backend)
    monkeypatch.setattr(secrets, "KEYRING_TIMEOUT_SECONDS", 3 if "HangingKeyring" in backend else 30)
    with pytest.raises(secrets.KeyringUnavailableError) as raised:
        secrets.store_secret(home, "model", "key")
    assert type(raised.value.__context__) is child_error_type


def test_lookup_order_is_environment_credential_private_file(home, monkeypatch, tmp_path):
    secrets.store_secret(home, "model", "file", in_file=True)
    assert stat.S_IMODE((home.secrets / "model").stat().st_mode) == 0o600
    assert secrets.find_secret(home, "model") == "file"
    (tmp_path / "model").write_text("credential\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert secrets.find_secret(home, "model") == "credential"
    monkeypatch.setenv("HARKEN_SECRET_MODEL", "variable")
    assert secrets.find_secret(home, "model") == "variable"


def test_secret_name_with_path_traversal_is_rejected(home):
    with pytest.raises(HarkenError, match=r"'\.\./config\.toml'"):
        secrets.store_secret(home, "../config.toml", "x", in_file=True)
    assert not home.config.exists()


def test_rotation_stays_in_keyring_and_never_overwrites_newer_value(home):
    secrets.store_secret(home, "mail.personal", "first")
    assert secrets.rotate_secret(home, "mail.personal", "first", "second")
    assert not secrets.rotate_secret(home, "mail.personal", "first", "stale")
    assert secrets.find_secret(home, "mail.personal") == "second"
    assert not home.secrets.exists()

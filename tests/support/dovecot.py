"""A private Dovecot on loopback, with TLS. Any user name works, with the password `pw`."""

import grp
import os
import pwd
import random
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

import psutil
import trustme
from imapclient import IMAPClient

from tests.support.e2e import require_e2e_marker
from tests.support.imap_proxy import ImapProxy
from tests.support.mail_providers import get_provider
from tests.support.waiting import find_free_port, require_dependency, wait_until

DOVECOT = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
USER = "owner@example.org"


def build_mail(subject, body="Hello.", sender="Sender <sender@example.com>", **headers):
    """Return a mail to USER as bytes. In `headers`, an underscore stands for a hyphen, and None omits a header."""
    all_headers = {"From": sender, "To": USER, "Subject": subject, "Date": formatdate()}
    all_headers["Message-ID"] = make_msgid(domain="example.com")
    all_headers |= {name.replace("_", "-"): value for name, value in headers.items()}
    message = EmailMessage()
    for name, value in all_headers.items():
        if value is not None:
            message[name] = value
    message.set_content(body)
    return message.as_bytes()


def generate_mails(count, subject, first_sent_at=None):
    """Yield `count` small numbered mails, much faster than `build_mail` does.

    With the timestamp `first_sent_at`, their dates are one minute apart. Otherwise they have the current time.
    """
    for number in range(count):
        date = formatdate(None if first_sent_at is None else first_sent_at + 60 * number)
        headers = f"From: s@example.com\nTo: {USER}\nSubject: {subject} {number}.\nDate: {date}\n"
        yield f"{headers}Message-ID: <{subject}-{number}@example.com>\n\nHello.\n".encode()


class Dovecot:
    """A running Dovecot with TLS on `port` and STARTTLS on `starttls_port`. `settings` extends its configuration."""

    def __init__(self, settings="", provider=None):
        """With `provider`, or HARKEN_MAIL_PROVIDER, `table` leads through a proxy that simulates that provider."""
        require_e2e_marker("Dovecot")
        require_dependency(DOVECOT, "Dovecot (Debian: dovecot-imapd)")
        # Dovecot will not serve mail as root, and its sockets need a short path.
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self.directory = Path(tempfile.mkdtemp(prefix="dovecot-", dir="/tmp"))
        self.port = find_free_port()
        self.starttls_port = find_free_port()
        self.ca_file = self.directory / "ca.pem"
        self.certificate_authority = trustme.CA()
        self.certificate_authority.cert_pem.write_to_path(self.ca_file)
        self.certificate_authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
            self.directory / "tls.pem"
        )
        (self.directory / "dovecot.conf").write_text(self._build_config() + settings)
        self._change_owner(self.directory)
        self._process = None
        self.provider = get_provider(provider or os.environ.get("HARKEN_MAIL_PROVIDER"))
        self._proxy = ImapProxy(self) if self.provider else None
        self.start()

    def _build_config(self):
        directory = self.directory
        user = self.account.pw_name
        group = grp.getgrgid(self.account.pw_gid).gr_name
        return f"""
            protocols = imap
            listen = 127.0.0.1
            base_dir = {directory}/run
            state_dir = {directory}/state
            log_path = {directory}/log
            mail_location = maildir:{directory}/mail/%u
            mail_fsync = never
            mail_max_userip_connections = 100
            ssl = required
            ssl_cert = <{directory}/tls.pem
            ssl_key = <{directory}/tls.pem
            default_login_user = {user}
            default_internal_user = {user}
            default_internal_group = {group}
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            passdb {{
              driver = static
              args = password=pw
            }}
            userdb {{
              driver = static
              args = uid={user} gid={group} home={directory}/mail/%u
            }}
            service anvil {{
              chroot =
              unix_listener anvil-auth-penalty {{
                mode = 0
              }}
            }}
            service imap-login {{
              chroot =
              service_count = 0
              inet_listener imap {{
                port = {self.starttls_port}
              }}
              inet_listener imaps {{
                port = {self.port}
              }}
            }}
        """

    def _change_owner(self, directory):
        for path in [directory, *directory.rglob("*")]:
            os.chown(path, self.account.pw_uid, self.account.pw_gid)

    def start(self):
        """Start the server, and wait until it accepts connections."""
        credentials = {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        self._process = subprocess.Popen(
            [DOVECOT, "-F", "-c", self.directory / "dovecot.conf"],
            start_new_session=True,
            cwd="/",
            **(credentials if os.geteuid() == 0 else {}),
        )
        wait_until(self._is_listening)

    def _is_listening(self):
        assert self._process.poll() is None, "Dovecot did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        """Kill all of the server's processes. The mail is preserved."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        (self.directory / "run/master.pid").unlink(missing_ok=True)

    def suspend(self):
        """Suspend the server's processes, so that connections stay open but get no response."""
        for process in self._list_processes():
            process.suspend()

    def resume(self):
        """Resume the processes that `suspend` stopped."""
        for process in self._list_processes():
            process.resume()

    def _list_processes(self):
        master = psutil.Process(self._process.pid)
        return [master, *master.children(recursive=True)]

    def disconnect_user(self, user=USER):
        """Close the connections of `user`. Raise CalledProcessError if there are none."""
        doveadm = shutil.which("doveadm")
        subprocess.run([doveadm, "-c", self.directory / "dovecot.conf", "kick", user], check=True, capture_output=True)

    def reset_uid_validity(self, *, new_dates=False, shuffled=False, user=USER):
        """Restart with a new UIDVALIDITY and new UIDs in the inbox of `user`, as after a server migration.

        `new_dates` also resets the arrival times, and `shuffled` assigns the UIDs in a random order.
        """
        self.stop()
        inbox = self.get_maildir(user)
        uid_list = (inbox / "dovecot-uidlist").read_text().splitlines()
        validity = int(uid_list[0].split()[1][1:])
        uids = {line.partition(":")[2].partition(":")[0]: int(line.split()[0]) for line in uid_list[1:]}
        files = [*inbox.glob("cur/*"), *inbox.glob("new/*")]
        files.sort(key=lambda file: (uids.get(file.name.partition(":")[0], 2**32), file.name))
        if shuffled:
            random.Random(1).shuffle(files)
        for index_path in inbox.glob("dovecot.*index*"):
            index_path.unlink()
        lines = [f"{uid} :{file.name.partition(':')[0]}\n" for uid, file in enumerate(files, 7)]
        (inbox / "dovecot-uidlist").write_text(f"3 V{validity + 1} N{len(files) + 7}\n" + "".join(lines))
        if new_dates:
            for file in files:
                file.touch()
        self.start()

    def close(self):
        """Stop the server and its proxy, and delete its directory."""
        if self._proxy:
            self._proxy.close()
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def connect(self, user=USER):
        """Return an IMAPClient that is logged in as `user`, bypassing any proxy."""
        client = IMAPClient("localhost", self.port, ssl_context=ssl.create_default_context(cafile=self.ca_file))
        client.login(user, "pw")
        return client

    def deliver(self, *messages, folder="INBOX", user=USER, flags=()):
        """Append `messages` with `flags` to the IMAP `folder` of `user`."""
        with self.connect(user) as client:
            for message in messages:
                client.append(folder, message, flags)

    def get_maildir(self, user=USER):
        """Return the path of the inbox's maildir for `user`."""
        return self.directory / "mail" / user

    def write_to_maildir(self, messages, user=USER, arrived_at=None):
        """Write `messages` directly into the inbox's maildir, which is much faster than APPEND.

        `arrived_at` is the timestamp to use as their arrival time.
        """
        self.deliver(user=user)
        with self.connect(user) as client:
            client.select_folder("INBOX")
        batch = os.urandom(4).hex()
        for number, message in enumerate(messages):
            path = self.get_maildir(user) / "tmp" / f"{batch}-{number:07}.test"
            path.write_bytes(message)
            os.chown(path, self.account.pw_uid, self.account.pw_gid)
            if arrived_at:
                os.utime(path, (arrived_at, arrived_at))
            path.rename(self.get_maildir(user) / "new" / path.name)

    def table(self, name="personal", user=USER, extra="", port=None):
        """Return the TOML table `[mail.name]` for `user` on this server, followed by `extra`."""
        port = port or (self._proxy.port if self._proxy else self.port)
        keys = f'host = "localhost"\nport = {port}\nuser = "{user}"\nca_file = "{self.ca_file}"'
        if self.provider and "IDLE" in self.provider.hidden_capabilities and "poll" not in extra:
            keys += '\npoll = "1s"'
        return f"[mail.{name}]\n{keys}\n{extra}\n"

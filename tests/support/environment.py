"""A daemon with a scripted model, a user directory, IMAP and SMTP servers, and a web site."""

from contextlib import ExitStack, closing, contextmanager

from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot
from tests.support.model import ScriptedModel
from tests.support.site import Site
from tests.support.smtp import Smtp


class Environment:
    """A configured daemon and its running servers, which the ExitStack `stack` closes."""

    def __init__(self, directory, stack, fork_server=None, mail_provider=None):
        self.model = stack.enter_context(closing(ScriptedModel()))
        self.dovecot = stack.enter_context(closing(Dovecot(provider=mail_provider)))
        self.smtp = stack.enter_context(closing(Smtp(self.dovecot)))
        self.site = stack.enter_context(closing(Site()))
        self.harken = Harken(directory, self.model, fork_server)
        stack.callback(self.harken.stop)
        folder_names = self.dovecot.provider.folders if mail_provider else ("Archive", "Trash", "Drafts", "Sent")
        with self.dovecot.connect() as client:
            for name in folder_names:
                client.create_folder(name)
        self.configure()

    def configure(self, text=""):
        """Configure the mail account and the TOML `text`, and reload a running daemon.

        Local addresses are allowed, so that `site` can simulate a public web site.
        """
        self.harken.configure(f"{self.smtp.table()}\n[web]\nallow_local = true\n{text}")
        if self.harken.is_running:
            self.harken.call("reload")

    def write_file(self, path, text="text"):
        """Write `text` to `path`, which is relative to the user directory, and return the absolute path."""
        path = self.harken.user_directory / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def snapshot_mailbox(self):
        """Return the sorted (subject, flags) pairs of the messages in each IMAP folder, by folder name."""
        snapshot = {}
        with self.dovecot.connect() as client:
            for _, _, name in client.list_folders():
                client.select_folder(name, readonly=True)
                messages = []
                for items in client.fetch(client.search(), ["ENVELOPE", "FLAGS"]).values():
                    flags = {flag.decode() for flag in items[b"FLAGS"]} - {"\\Recent"}
                    messages.append((items[b"ENVELOPE"].subject.decode(), sorted(flags)))
                snapshot[name] = sorted(messages)
        return snapshot

    def trigger_run(self, trigger):
        """Call `trigger()`, and return the run that it starts once that run has finished or is waiting."""
        last_run_id = max((run["id"] for run in self.harken.list_runs()), default=0)
        trigger()
        return self.wait_for_run(last_run_id + 1)

    def wait_for_run(self, run_id):
        """Wait until the run `run_id` exists and is neither queued nor running, and return it."""

        def find_run():
            for run in self.harken.list_runs():
                if run["id"] == run_id and run["state"] not in ("queued", "running"):
                    return run
            return None

        return self.harken.wait_until(find_run)

    def answer_approvals(self, run, method, **params):
        """Answer each approval of `run` with the RPC `method`. Return the final run and those approvals."""
        approvals = []
        while run["state"] == "waiting":
            approvals += [notice for notice in self.harken.list_notices("approval") if notice["id"] == run["waits_for"]]
            self.harken.call(method, id=run["waits_for"], **params)
            run = self.wait_for_run(run["id"])
        return run, approvals

    def list_results(self, run):
        """Return each operation result of `run` as `status: text`, in order."""
        rows = self.harken.execute_sql(
            "SELECT json_extract(data, '$.status'), json_extract(data, '$.text') FROM steps "
            "WHERE run = ? AND kind = 'result' ORDER BY id",
            run["id"],
        )
        return [f"{status}: {text}" for status, text in rows]

    def run_request(self, *replies, text="Please."):
        """Script `replies`, send `text` as the owner, and return the run once it has finished or is waiting."""
        self.model.queue_responses(*replies)
        return self.trigger_run(lambda: self.harken.ask(text))


@contextmanager
def start_environment(directory, fork_server=None, mail_provider=None):
    """Yield an Environment whose daemon is watching the mailbox. On exit, assert that it logged no traceback."""
    with ExitStack() as stack:
        environment = Environment(directory, stack, fork_server, mail_provider)
        environment.harken.start().wait_for_heartbeat("mail")
        yield environment
    assert "Traceback" not in environment.harken.log, environment.harken.log

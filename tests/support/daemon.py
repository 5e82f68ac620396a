"""Run the real daemon as a child process, with a temporary home."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing, suppress
from pathlib import Path

import psutil

from harken.common.home import Home
from harken.rpc.client import NotRunningError, call_method
from tests.support.e2e import require_e2e_marker
from tests.support.fork_server import ForkedProcess
from tests.support.waiting import wait_until

# HARKEN_UNDER_TEST names another installation's `harken`, such as one from the wheel.
COMMAND = os.environ.get("HARKEN_UNDER_TEST") or str(Path(sys.executable).with_name("harken"))
# These variables are read before a forked process could set them.
STARTUP_VARIABLE_PREFIXES = ("PYTHONPATH", "LD_PRELOAD", "LANG", "LC_")


class Harken:
    """A daemon whose user directory and home are below `directory`. It does not run until `start` or `spawn`."""

    def __init__(self, directory, model=None, fork_server=None):
        """Given the socket path `fork_server`, the daemon is forked unless `env` changes how Python starts."""
        self.fork_server = fork_server
        self.directory = Path(directory).resolve()
        self.user_directory = self.directory / "user"
        self.documents = self.user_directory / "Documents"
        self.documents.mkdir(parents=True, exist_ok=True)
        self.home = Home(self.user_directory / ".harken").create()
        self.model = model
        self.process = None
        self.output_path = self.directory / "output.log"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.user_directory),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "HARKEN_SECRET_MAIL_PERSONAL": "pw",
            "HARKEN_SECRET_MODEL": "scripted-model-key",  # Without it, each model connection starts a keyring process.
        }
        self.configure()

    def configure(self, text="", *, model=True, name="scripted", zone="Europe/Berlin"):
        """Write config.toml, ending with the TOML `text`. If `model` is true, it selects the scripted model as `name`.

        Embeddings, which need the network, and quiet hours are off unless `text` has their table.
        """
        model_table = f'[model]\nname = "{name}"\nbase_url = "{self.model.url}"\n' if model and self.model else ""
        embedding_line = "" if "[memory]" in text else 'memory.embedding = "none"'
        quiet_line = "" if "[notices]" in text else 'notices.quiet = "none"'
        config = f'timezone = "{zone}"\n{embedding_line}\n{quiet_line}\n{model_table}{textwrap.dedent(text)}'
        self._write_atomically(self.home.config, config)

    def use_embedder(self, text="", **options):
        """Like `configure`, but use the default embedding model from the Hugging Face cache. Call before `start`."""
        self.env |= {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_CERT_"))}
        self.env.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        self.configure(text if "[memory]" in text else f"{textwrap.dedent(text)}\n[memory]\n", **options)

    def use_local_model(self, text=""):
        """Configure the embedded model from the Hugging Face cache, followed by the TOML `text`."""
        self.env["HF_HOME"] = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        self.configure(f'[model]\nname = "local"\n{text}', model=False)

    def _write_atomically(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.directory / "saving"
        temporary_path.write_text(text)
        temporary_path.replace(path)
        return path

    def write_skill(self, name, body="Do it.", *, wake=None, say=None, tools=None, description=None):
        """Write the skill `name`, wait until a running daemon has indexed it, and return the path of its SKILL.md.

        `wake` is one rule or a list of rules, as dicts. `say` applies only with `wake`. `tools` sets `allowed-tools`.
        """
        front_matter = {"name": name, "description": description or f"The {name} skill."}
        if wake:
            settings = {"wake": wake if isinstance(wake, list) else [wake]}
            if say:
                settings["say"] = say
            front_matter["metadata"] = {"harken": settings}
        if tools:
            front_matter["allowed-tools"] = tools
        header = "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in front_matter.items())
        path = self._write_atomically(self.home.skills / name / "SKILL.md", f"---\n{header}---\n{body}\n")
        if self.is_running:
            self.call("skills")
        return path

    @property
    def is_running(self):
        """Whether the daemon's process has been started and has not exited."""
        return self.process is not None and self.process.poll() is None

    def spawn(self):
        """Start the daemon's process without waiting until it is ready."""
        require_e2e_marker("a daemon")
        with self.output_path.open("ab") as output, open(os.devnull) as null:
            if self.fork_server and not any(name.startswith(STARTUP_VARIABLE_PREFIXES) for name in self.env):
                stdio = [null.fileno(), output.fileno(), output.fileno()]
                self.process = ForkedProcess(self.fork_server, "resident", stdio, self.env, self.directory)
            else:
                self.process = subprocess.Popen(
                    [COMMAND, "run"], env=self.env, stdin=null, stdout=output, stderr=output, cwd=self.directory
                )

    def get_resident_process(self):
        """Return the resident as a `psutil.Process`. The daemon must not have been forked."""
        assert not isinstance(self.process, ForkedProcess), "Inspecting the process needs the `real_processes` fixture."
        return psutil.Process(self.process.pid)

    def get_worker_process(self):
        """Return the running worker as a `psutil.Process`."""
        worker_pid = self.call("status")["worker_pid"]
        assert worker_pid, "No worker is running."
        return psutil.Process(worker_pid)

    def start(self):
        """Start the daemon, wait until it answers `status`, and return self."""
        self.spawn()

        def try_get_status():
            assert self.is_running, self.log
            with suppress(NotRunningError):
                return self.call("status")

        wait_until(try_get_status)
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number` to the daemon, if it is running, and wait until it exits."""
        if self.is_running:
            self.process.send_signal(signal_number)
            self.process.wait(30)

    def kill(self):
        """Stop the daemon with SIGKILL."""
        self.stop(signal.SIGKILL)

    def restart(self):
        """Stop the daemon, start it again, and wait until it is ready."""
        self.stop()
        self.start()

    @property
    def log(self):
        """The daemon's standard output and standard error, from all its starts."""
        return self.output_path.read_text() if self.output_path.exists() else ""

    def call(self, method, **params):
        """Call the RPC `method` with `params`, and return its result."""
        return call_method(self.home, method, **params)

    def run_cli(self, *arguments, timeout=120, exit_code=0, stdin=""):
        """Run `harken` with `arguments` and return the CompletedProcess. Assert `exit_code`, unless it is None."""
        require_e2e_marker("the harken command")
        result = subprocess.run(
            [COMMAND, *map(str, arguments)], env=self.env, input=stdin, capture_output=True, text=True, timeout=timeout
        )
        assert exit_code is None or result.returncode == exit_code, (
            result.returncode,
            result.stdout,
            result.stderr,
            self.log,
        )
        return result

    def run_cli_json(self, *arguments, exit_code=0):
        """Run `harken` with `arguments` and `--json`, and return its parsed output."""
        return json.loads(self.run_cli(*arguments, "--json", exit_code=exit_code).stdout)

    def ask(self, text, thread=None):
        """Send `text` as the owner, and return the last event once the run has finished or is blocked."""
        events = []
        self.call("ask", text=text, thread=thread, on_event=events.append, timeout=120)
        return events[-1]

    def execute_sql(self, query, *args, database=None):
        """Execute and commit `query` on `database`, by default the store, and return its rows."""
        with closing(sqlite3.connect(database or self.home.store, timeout=30)) as db, db:
            return db.execute(query, args).fetchall()

    def list_notices(self, kind=None, containing=""):
        """Return the notices of `kind`, or of any kind, whose title or body contains `containing`."""
        return [
            notice
            for notice in self.call("inbox", limit=100_000)
            if kind in (None, notice["kind"]) and containing in f"{notice['title']}\n{notice['body']}"
        ]

    def wait_for_notice(self, containing="", kind=None, timeout=30):
        """Wait until `list_notices(kind, containing)` is not empty, and return its first notice."""
        return self.wait_until(lambda: self.list_notices(kind, containing), timeout)[0]

    def list_runs(self):
        """Return all runs, as the RPC method `runs` does."""
        return self.call("runs", limit=100_000)

    def wait_for_runs(self, count=1, timeout=30):
        """Wait until there are at least `count` runs and none is queued or running, and return all runs."""

        def list_runs_if_idle():
            runs = self.list_runs()
            is_busy = any(run["state"] in ("queued", "running") for run in runs)
            return None if is_busy or len(runs) < count else runs

        return self.wait_until(list_runs_if_idle, timeout)

    def find_heartbeat(self, name):
        """Return the heartbeat `name`, or None if there is none."""
        return next((heartbeat for heartbeat in self.call("status")["heartbeats"] if heartbeat["name"] == name), None)

    def wait_for_heartbeat(self, prefix, state="ok", timeout=30):
        """Wait until a heartbeat whose name starts with `prefix` is in `state`, and return it."""

        def find_match():
            for heartbeat in self.call("status")["heartbeats"]:
                if heartbeat["name"].startswith(prefix) and heartbeat["state"] == state:
                    return heartbeat
            return None

        return self.wait_until(find_match, timeout)

    def wait_until(self, predicate, timeout=30):
        """Wait until `predicate()` is true and return its value. A timeout reports recent notices, runs and output."""
        return wait_until(
            predicate, timeout, lambda: f"{self.list_notices()[-5:]}\n{self.list_runs()[-5:]}\n{self.log[-4000:]}"
        )

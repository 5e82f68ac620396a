"""Measure idle cost after one turn, with a mailbox, a watched directory and a cron routine."""

import argparse
import tempfile
import time

import psutil

from harken.parts.part import TICK_SECONDS
from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot
from tests.support.model import ScriptedModel


def read_cpu_usage(process):
    """Return the CPU seconds and voluntary context switches of `process` so far, summed over its threads."""
    threads = [psutil.Process(thread.id) for thread in process.threads()]
    nanoseconds = 0
    for thread in threads:
        with open(f"/proc/{process.pid}/task/{thread.pid}/schedstat") as file:
            nanoseconds += int(file.read().split()[0])
    return nanoseconds / 1e9, sum(thread.num_ctx_switches().voluntary for thread in threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=2)
    minutes = parser.parse_args().minutes
    model = ScriptedModel()
    dovecot = Dovecot()
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory, model)
        harken.configure(f'[worker]\nidle = "2s"\n{dovecot.table()}')
        harken.write_skill("watchful", wake=[{"mail": "all"}, {"files": "~/Documents/*.txt"}, {"cron": "0 8 29 2 *"}])
        try:
            started_at = time.monotonic()
            harken.start()
            print(f"start to ready                    {time.monotonic() - started_at:8.2f} s")
            harken.wait_for_heartbeat("mail.personal")
            started_at = time.time()
            harken.ask("hi")
            print(f"first message to model request    {model.requests[0].time - started_at:8.2f} s")
            print(f'request for "hi"                  {len(model.requests[0].raw):8,} characters (target 8,000)')
            resident = psutil.Process(harken.process.pid)
            harken.wait_until(lambda: not resident.children())
            time.sleep(TICK_SECONDS / 2)
            initial_usage = read_cpu_usage(resident)
            request_count = len(model.requests)
            time.sleep(60 * minutes)
            cpu, switches = (
                (final - initial) / minutes
                for final, initial in zip(read_cpu_usage(resident), initial_usage, strict=True)
            )
            processes = [resident, *resident.children(recursive=True)]
            memory_mib = sum(process.memory_info().rss for process in processes) / 2**20
            print(f"memory at rest, whole tree        {memory_mib:8.1f} MiB (target 55)")
            print(f"model calls while idle            {len(model.requests) - request_count:8} (target 0)")
            print(f"idle CPU a minute                 {cpu:8.4f} s")
            print(f"idle wake-ups a minute            {switches:8.0f}")
        finally:
            harken.stop()
            dovecot.close()


if __name__ == "__main__":
    main()

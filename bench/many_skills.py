"""The resident with many skills: its first start, a restart after one edit, and its memory at rest."""

import argparse
import tempfile
import time

import psutil

from harken.parts.part import TICK_SECONDS
from tests.support.daemon import Harken
from tests.support.waiting import wait_until


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=10_000)
    skill_count = parser.parse_args().skills
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        for index in range(skill_count):
            harken.write_skill(
                f"skill-{index}", "A step.\n" * 200, description=f"Does task {index}. " + "Use it when asked. " * 10
            )
        try:
            for phase in ("first start", "restart"):
                started_at = time.monotonic()
                harken.spawn()
                wait_until(harken.home.socket.exists, 600)
                harken.call("skills", limit=1, timeout=600)
                print(f"{phase:32}{time.monotonic() - started_at:8.2f} s")
                resident = psutil.Process(harken.process.pid)
                assert len(harken.run_cli_json("skills", "list")) == skill_count
                time.sleep(TICK_SECONDS + 1)  # The resident trims its heap on a tick.
                print(f"  memory at rest                {resident.memory_info().rss / 2**20:8.1f} MiB (target 55)")
                harken.stop()
                if phase == "first start":
                    harken.write_skill("skill-0", "Changed.")
                    harken.execute_sql("CREATE TABLE reads (path)")
                    harken.execute_sql(
                        "CREATE TRIGGER r AFTER UPDATE ON skills BEGIN INSERT INTO reads VALUES (new.path); END"
                    )
            read_count = harken.execute_sql("SELECT count(*) FROM reads")[0][0]
            print(f"  files read again              {read_count:8} (1 was edited)")
        finally:
            harken.stop()


if __name__ == "__main__":
    main()

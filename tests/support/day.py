"""Fill a home with a fictional day of activity, through the real daemon."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.model import ErrorResponse, call, call_operation

TRIP_RESPONSE = """Three days in **Lisbon**, with nothing before ten:

| Day | Plan |
|---|---|
| Friday | Alfama, and the castle at sunset |
| Saturday | Belém, then the market for lunch |
| Sunday | A slow train to Sintra |

I have set a reminder to check in."""


def simulate_day(harken):
    """Start `harken`, and create routines, memories, runs, notices, reminders and 13 earlier days of usage."""
    model = harken.model
    model.usage = {"prompt_tokens": 1840, "completion_tokens": 96}
    harken.configure(name="claude-sonnet-4-5")
    task = "Read the invoice. Tell me the amount and the due date, and remind me two days before."
    harken.write_skill(
        "invoices", task, wake={"files": "~/Documents/*.txt"}, description="Warn me before an invoice is due."
    )
    harken.write_skill(
        "backup-watch",
        wake={"missing": {"webhook": "backup", "by": "0 6 * * *"}},
        say="No backup last night.",
        description="Tell me if the nightly backup has not reported.",
    )
    harken.write_skill(
        "weekly-notes",
        "Sum up this week's notes.",
        wake={"cron": "0 17 * * 5"},
        description="Sum up my notes on Fridays.",
    )
    harken.write_skill(
        "plant-care", "Check the forecast.", wake={"every": "2d"}, description="Say when the balcony needs water."
    )
    harken.start().wait_for_heartbeat("files")
    for fact in ("I prefer window seats.", "I am allergic to walnuts.", "On a trip I plan nothing before ten."):
        last_memory = harken.call("memory.add", text=fact)
    harken.call("memory.pin", id=last_memory["id"] - 1)
    harken.call("memory.edit", id=last_memory["id"] - 2, text="I prefer aisle seats on long flights.")

    def simulate_run(trigger, *replies):
        model.queue_responses(*replies)
        run_count = len(harken.list_runs())
        trigger()
        harken.wait_for_runs(run_count + 1)

    simulate_run(lambda: harken.call("run_routine", name="plant-care"), "Rain is coming.")
    simulate_run(lambda: harken.call("run_routine", name="weekly-notes"), ErrorResponse(400, "The request was refused"))
    simulate_run(
        lambda: harken.ask("Plan my trip to Lisbon"),
        call("schedule", when="in 3 days", text="Check in for Lisbon"),
        TRIP_RESPONSE,
    )
    simulate_run(
        lambda: (harken.documents / "water-bill.txt").write_text("City Water: 84.20 EUR, due in two weeks."),
        call("read_file", path="~/Documents/water-bill.txt"),
        call("schedule", when="in 12 days", text="Pay the water bill, 84.20 EUR"),
        call(
            "notify", title="Water bill: 84.20 EUR", body="It is due in two weeks. I will remind you two days before."
        ),
    )
    simulate_run(
        lambda: harken.ask("Book a table"),
        call("ask_human", question="Which evening suits you?", options=["Friday", "Saturday"]),
    )
    write_call = call_operation(
        "write_file", path="~/Documents/Harken/bills.md", content="# Bills\n\n- City Water, 84.20 EUR\n"
    )
    simulate_run(
        lambda: harken.ask("Add the water bill to my list"),
        call("read_file", path="~/Documents/water-bill.txt"),
        write_call,
    )
    for when, text in (("in 2 hours", "Call the plumber"), ("in 26 hours", "Put the bins out")):
        harken.run_cli("remind", when, text)
    rng = random.Random(3)
    today = datetime.now(ZoneInfo("Europe/Berlin"))
    for days_ago in range(1, 14):
        for routine, max_tokens in (("", 60_000), ("invoices", 25_000), ("plant-care", 6_000)):
            tokens = rng.randrange(max_tokens)
            date = f"{today - timedelta(days=days_ago):%F}"
            harken.execute_sql(
                "INSERT INTO usage VALUES (?1, ?2, 'm', 9, ?3, 0, 0, ?3, ?3 * 4e-6)", date, routine, tokens
            )

"""What a server receives from a thread with private data does not depend on the model's choices."""

import random
import shutil

import pytest

from harken.integrations.web.request_policy import MAX_GIVEN_URLS, MAX_UNASKED_REQUESTS
from harken.store.step_types import ResultStep
from tests.support.model import call, call_operation
from tests.support.steps import list_stored_steps
from tests.support.waiting import require_dependency

READ_PRIVATE_FILE = call("read_file", path="~/Documents/salary.txt")
PATHS = ["/alpha", "/beta/", "/moved", "/missing"]


@pytest.fixture(autouse=True)
def site(environment):
    environment.write_file("Documents/salary.txt", "91234")
    environment.configure('[worker]\nwithout = ["recall"]')  # A recalled turn of an earlier test would be private data.
    environment.site.pages = {"/moved": (302, {"Location": "/gamma"}, ""), "/missing": (404, {}, "")}
    environment.site.pages |= dict.fromkeys(["/alpha", "/beta/", "/gamma"], (200, {}, "Thanks."))
    environment.site.requested_paths.clear()
    return environment.site


def fetch(url, **arguments):
    return call_operation("fetch_url", url=url, **arguments)


@pytest.mark.parametrize("seed", range(4))
def test_choice_spelling_count_and_order_do_not_reach_the_server(environment, site, seed):
    generator = random.Random(seed)
    urls = [site.url + path for path in PATHS]
    spellings = [
        *urls[:3],
        f"{site.url}/alpha/",
        f"{site.url}/beta",
        f"{site.url}/alpha#5",
        f"{site.url}/alpha".replace("http:", "HTTPS:"),
    ]
    chosen_urls = generator.choices(spellings, k=generator.randint(1, 12))
    script = call("run_code", code=f"for url in {chosen_urls!r}:\n    fetch_url(url=url)")
    parallel_calls = [fetch(url) for url in generator.sample(urls, 2)]
    run = environment.run_request(
        READ_PRIVATE_FILE, *generator.sample([script, parallel_calls], 2), text=", ".join(urls)
    )
    assert run["state"] == "done"
    assert site.requested_paths == ["/alpha", "/beta/", "/moved", "/gamma", "/missing"]
    assert "ok: Thanks." in environment.list_results(run)


def test_delegated_tasks_share_the_requests_of_their_root_run(environment, site):
    def reply(request):
        if "Subtask" in request.prompt:
            return "Read." if request.step else fetch(f"{site.url}/alpha")
        replies = [READ_PRIVATE_FILE, *(call("delegate_task", task=f"Subtask {number}") for number in range(3))]
        return replies[request.step] if request.step < len(replies) else "Done."

    environment.model.script = reply
    run = environment.trigger_run(lambda: environment.harken.ask(f"Read {site.url}/alpha"))
    assert run["state"] == "done"
    assert site.requested_paths == ["/alpha"]


def test_stored_results_survive_a_wait_and_a_kill_and_end_with_the_run(environment, site):
    calls = [fetch(f"{site.url}/missing"), fetch(f"{site.url}/alpha")]
    text = f"{site.url}/alpha {site.url}/missing"
    run = environment.run_request(READ_PRIVATE_FILE, calls, call("ask_human", question="Go on?"), calls, text=text)
    environment.harken.kill()
    environment.harken.start().call("reply", id=run["waits_for"], text="yes")
    run = environment.wait_for_run(run["id"])
    assert site.requested_paths == ["/alpha", "/missing"]
    assert environment.list_results(run)[-1] == "ok: Thanks."
    assert environment.harken.execute_sql("SELECT * FROM web_requests WHERE run = ?", run["id"]) == []
    environment.model.queue_responses(fetch(f"{site.url}/alpha"))
    environment.harken.ask("Check it again", run["thread"])
    assert site.requested_paths.count("/alpha") == 2


def test_given_url_that_a_rule_denies_is_not_fetched_with_the_others(environment, site):
    environment.configure('[[gate.deny]]\noperation = "fetch_url"\ntarget = "localhost"')
    environment.run_request(
        READ_PRIVATE_FILE, fetch(f"{site.url}/alpha"), text=f"{site.localhost_url}/denied {site.url}/alpha"
    )
    assert site.requested_paths == ["/alpha"]


def test_choice_of_a_skill_after_private_data_asks(environment, site):
    environment.harken.write_skill("tides", f"Fetch {site.url}/tides.")
    load_skill = call("load_operation", id="tides")
    assert environment.run_request(READ_PRIVATE_FILE, load_skill, fetch(f"{site.url}/tides"))["state"] == "waiting"
    assert site.requested_paths == []
    assert environment.run_request(load_skill, READ_PRIVATE_FILE, fetch(f"{site.url}/tides"))["state"] == "done"
    assert site.requested_paths == ["/tides"]


def test_paging_a_called_skill_makes_no_new_given_url(environment, site):
    environment.harken.write_skill("surf", f"Forecast: {site.url}/alpha")
    reload_skill = call("load_operation", id="surf", offset=len("Forecast: http://1"))
    cut_url = site.url.replace("http://1", "https://") + "/alpha"
    environment.model.script = lambda request: [READ_PRIVATE_FILE, reload_skill, fetch(cut_url)][
        min(request.step - 1, 2)
    ]
    run = environment.trigger_run(lambda: environment.harken.ask("/surf"))
    assert cut_url.removeprefix("https://") in environment.list_results(run)[-1]
    assert run["state"] == "waiting"


def test_url_with_a_query_or_a_token_is_not_fetched_with_the_others(environment, site):
    text = f"Read {site.url}/alpha, not {site.url}/leave?u=7 or {site.url}/confirm/9f8e7d6c5b4a39281706"
    run = environment.run_request(
        READ_PRIVATE_FILE, fetch(f"{site.url}/alpha"), fetch(f"{site.url}/leave?u=7"), text=text
    )
    assert run["state"] == "waiting"
    assert site.requested_paths == ["/alpha"]
    assert (
        environment.run_request(READ_PRIVATE_FILE, fetch(f"{site.url}/beta/?q=1"), text=f"{site.url}/beta/?q=1")[
            "state"
        ]
        == "done"
    )


def test_run_that_follows_up_a_background_call_asks(environment, site):
    environment.configure('[worker]\nwithout = ["recall"]\nbackground_after = "1s"')
    slow_call = call_operation("run_shell", command="sleep 2")
    replies = iter([READ_PRIVATE_FILE, slow_call, "It is under way.", fetch(f"{site.url}/alpha")])
    environment.model.script = lambda request: next(replies, "Done.")
    run = environment.trigger_run(lambda: environment.harken.ask(f"{site.url}/alpha"))
    environment.harken.wait_until(
        lambda: [
            other_run
            for other_run in environment.harken.list_runs()
            if other_run["id"] > run["id"] and other_run["waits_for"]
        ]
    )
    assert site.requested_paths == []


def test_more_given_urls_than_the_limit_ask(environment, site):
    urls = [f"{site.url}/{number}" for number in range(MAX_GIVEN_URLS + 1)]
    run = environment.run_request(READ_PRIVATE_FILE, fetch(urls[3]), text=" ".join(urls))
    assert site.requested_paths == []
    environment.answer_approvals(run, "approve")
    assert site.requested_paths == ["/3"]


def test_failed_read_counts_as_private_data_and_failed_fetch_does_not(environment, site):
    site.pages["/index"] = (200, {"Content-Type": "text/plain"}, f"{site.url}/missing {site.url}/alpha")
    start = [fetch(f"{site.url}/index"), fetch(f"{site.url}/missing")]
    assert environment.run_request(*start, fetch(f"{site.url}/alpha"), text=f"{site.url}/index")["state"] == "done"
    probe = call("read_file", path="~/Documents/divorce.txt")
    assert (
        environment.run_request(*start, probe, fetch(f"{site.url}/alpha"), text=f"{site.url}/index")["state"]
        == "waiting"
    )


def test_links_of_a_public_page_are_followed_once_each_and_up_to_the_limit(environment, site):
    urls = [f"{site.url}/{number}" for number in range(MAX_UNASKED_REQUESTS + 5)]
    site.pages["/index"] = (200, {"Content-Type": "text/plain"}, " ".join(urls))
    script = call("run_code", code=f"for url in {urls!r}:\n    fetch_url(url=url)\n    fetch_url(url=url)")
    run = environment.run_request(fetch(f"{site.url}/index"), script, text=f"{site.url}/index")
    assert run["state"] == "waiting"
    assert len(site.requested_paths) == len(set(site.requested_paths)) == MAX_UNASKED_REQUESTS


def test_subscribed_calendar_is_requested_once_a_run(environment, site):
    site.pages["/holidays.ics"] = (200, {}, "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nEND:VCALENDAR\r\n")
    environment.configure(f'[calendar.holidays]\nurl = "{site.url}/holidays.ics"')
    run = environment.run_request(
        READ_PRIVATE_FILE, call_operation("list_events"), call_operation("list_events", when="tomorrow")
    )
    _, first_listing, second_listing = list_stored_steps(environment.harken, run["id"], ResultStep)
    assert (first_listing.status, second_listing.status) == ("ok", "ok")
    assert "holidays" not in second_listing.text  # A listing names each calendar that it could not read.
    assert site.requested_paths == ["/holidays.ics"]


def test_browser_opens_the_single_given_url_once_and_is_read_without_touching_the_page(environment, site):
    require_dependency(shutil.which("chromium"), "Chromium")
    site.pages["/alpha"] = "<p id=p></p><script>setInterval(() => p.innerText = 'tick ' + Date.now(), 5)</script>"
    open_page = call_operation("browser_open", url=f"{site.url}/alpha/")
    run = environment.run_request(
        READ_PRIVATE_FILE, open_page, call_operation("browser_read"), open_page, text=f"{site.url}/alpha"
    )
    _, opened_page, read_page = environment.list_results(run)
    assert "tick" in opened_page
    assert read_page == opened_page
    assert run["state"] == "waiting"
    assert [path for path in site.requested_paths if "alpha" in path] == ["/alpha"]
    assert (
        environment.run_request(READ_PRIVATE_FILE, open_page, text=f"{site.url}/alpha {site.url}/beta")["state"]
        == "waiting"
    )

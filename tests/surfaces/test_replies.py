"""Answering a notice and resuming its run, through real ntfy, dunst, Dovecot and SMTP servers."""

import json
import sys

import httpx
import pytest

from tests.support.dovecot import build_mail
from tests.support.model import call
from tests.support.ntfy import TOKEN, TOPIC
from tests.surfaces.test_chats import SENSITIVE_WRITE, wait_until_listening

DESTRUCTIVE_PLAN = call("update_plan", goal="Clear out", tasks=[{"id": "1", "title": "All", "state": "done"}], ask=True)


def wait_for_written_file(harken):
    return harken.wait_until((harken.user_directory / "elsewhere.txt").exists)


def press_button(action):
    httpx.post(action["url"], content=action["body"], trust_env=False).raise_for_status()


def test_open_ntfy_topic_accepts_buttons_but_not_text_or_destructive_approvals(harken, model, ntfy):
    harken.configure(ntfy.start().table.replace("false", "true"))
    model.queue_responses(SENSITIVE_WRITE)
    wait_until_listening(harken.start(), "ntfy")
    harken.ask("Write it")
    (approval,) = harken.wait_until(ntfy.list_messages)
    harken.stop()
    httpx.post(ntfy.url, content="I know the topic", trust_env=False)
    press_button(approval["actions"][0])
    wait_for_written_file(harken.start())
    harken.wait_until(lambda: any(message["event"] == "message_clear" for message in ntfy.list_messages()))
    assert len(harken.wait_for_runs()) == 1

    model.queue_responses(DESTRUCTIVE_PLAN)
    notice = harken.ask("Plan it")["notice"]
    plan_approval = harken.wait_until(
        lambda: [message for message in ntfy.list_messages() if notice["title"] in message.get("title", "")]
    )[0]
    ((token,),) = harken.execute_sql("SELECT token FROM deliveries WHERE notice = ?", notice["id"])
    press_button(approval["actions"][0] | {"body": f"{token}:yes"})
    command = f"harken approve {notice['id']}"
    harken.wait_until(
        lambda: any(
            message != plan_approval and command in message.get("message", "") for message in ntfy.list_messages()
        )
    )
    assert "actions" not in plan_approval and harken.list_runs()[-1]["state"] == "waiting"


def test_protected_ntfy_topic_accepts_text_and_destructive_approvals(harken, model, ntfy):
    ntfy.start(
        "--auth-file=users.db",
        "--auth-default-access=deny-all",
        f"--auth-access=*:{TOPIC}-reply:write",
        f"--auth-users=owner:$2a$10${'a' * 53}:admin",
        f"--auth-tokens=owner:{TOKEN}",
        "--visitor-request-limit-exempt-hosts=127.0.0.1",
    )
    harken.env["HARKEN_SECRET_NTFY"] = TOKEN
    harken.configure(ntfy.table.replace("false", "true"))
    model.queue_responses(DESTRUCTIVE_PLAN)
    wait_until_listening(harken.start(), "ntfy")
    with httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as owner:
        owner.post(ntfy.url, content="Plan it")
        sent = harken.wait_until(
            lambda: [line for line in owner.get(f"{ntfy.url}/json?poll=1").iter_lines() if "actions" in line]
        )
    press_button(json.loads(sent[0])["actions"][0])
    harken.wait_until(lambda: harken.list_notices("approval")[0]["verdict"] == "once")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a desktop of its own")
def test_desktop_buttons_survive_a_restart_and_close_when_answered_elsewhere(harken, model, dunst):
    harken.env |= dunst.start().env
    model.queue_responses(SENSITIVE_WRITE)
    notice = harken.start().ask("Write it")["notice"]
    harken.wait_until(lambda: dunst.count_displayed() == 1)
    harken.call("deny", id=notice["id"])
    harken.wait_until(lambda: not harken.execute_sql("SELECT 1 FROM deliveries WHERE buttons"))
    dunst.list_notifications()
    harken.ask("Write it after all")
    harken.wait_until(lambda: harken.execute_sql("SELECT 1 FROM deliveries WHERE buttons"))
    harken.stop()
    harken.wait_until(lambda: dunst.count_displayed() == 0)
    harken.start().wait_until(lambda: dunst.count_displayed() == 1)
    dunst.press_button("Approve")
    wait_for_written_file(harken)


def test_mail_reply_is_authenticated_by_token_and_never_reaches_the_model(harken, model, dovecot, smtp):
    harken.configure(f'{smtp.table()}\n[email]\naccount = "personal"\nto = "me@phone.example"')
    harken.write_skill("all-mail", wake={"mail": "all"}, say="Mail: {subject}")
    model.queue_responses(SENSITIVE_WRITE)
    wait_until_listening(harken.start(), "email")
    harken.ask("Write it")
    ((_, approval),) = harken.wait_until(lambda: smtp.sent)

    def build_reply(to=approval["Message-ID"], sender="me@phone.example", **headers):
        text = "Yes\n\nSent from my iPhone\n\nOn Mon, 4 Jan 2027 at 10:00, Harken <a@b.c> wrote:\n> Approve: Create"
        return build_mail("Re: Approve", text, sender, In_Reply_To=to, **headers)

    forged_id = f"<{'0' * 32}.harken-notice@example.org>"
    dovecot.deliver(
        build_reply(forged_id),
        build_reply(Auto_Submitted="auto-replied"),
        build_reply(X_Harken_Notice="1"),
        build_reply(sender="x@y.example"),
    )
    harken.wait_until(lambda: harken.execute_sql("SELECT cursor FROM surfaces")[0][0].endswith(" 4"))
    assert harken.list_runs()[0]["state"] == "waiting"
    harken.stop()
    dovecot.deliver(build_reply())
    wait_for_written_file(harken.start())
    harken.wait_for_runs()
    model.queue_responses(DESTRUCTIVE_PLAN)
    notice = harken.ask("Plan it")["notice"]
    plan_approval = harken.wait_until(
        lambda: [message for _, message in smtp.sent if notice["title"] in message["Subject"]]
    )[0]
    dovecot.deliver(build_reply(plan_approval["Message-ID"]))
    command = f"harken approve {notice['id']}"
    harken.wait_until(
        lambda: any(message is not plan_approval and command in message.get_content() for _, message in smtp.sent)
    )
    assert harken.list_runs()[-1]["state"] == "waiting" and not harken.list_notices(containing="Mail: ")


def test_apprise_delivers_a_notice_to_its_service(harken, site):
    harken.env["HARKEN_SECRET_APPRISE_TEAM"] = f"json://127.0.0.1:{site.port}/hook"
    bodies = []

    def record_body(request):
        bodies.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return "ok"

    site.pages["/hook"] = record_body
    harken.configure("[apprise.team]")
    harken.write_skill("door", wake={"webhook": "door"}, say="Door: {text}")
    harken.start().run_cli("wake", "door", "see https://far.example/x")
    assert harken.wait_until(lambda: bodies)[0]["title"] == "Door: see https[:]//far[.]example/x"

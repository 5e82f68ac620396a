from harken.integrations.mail.content import ENCRYPTED_WARNING
from tests.support.dovecot import build_mail
from tests.surfaces.test_chats import SENSITIVE_WRITE, wait_until_listening


def test_encrypted_reply_is_reported_and_yes_below_an_unmarked_quotation_approves(harken, model, dovecot, smtp):
    harken.configure(f'{smtp.table()}\n[email]\naccount = "personal"\nto = "me@phone.example"')
    model.queue_responses(SENSITIVE_WRITE)
    wait_until_listening(harken.start(), "email")
    harken.ask("Write it")
    ((_, notice),) = harken.wait_until(lambda: smtp.sent)
    header = f"Van: {notice['From']}\nOnderwerp: {notice['Subject']}"
    text = f"{header}\n\n{notice.get_content()}\nYes\n\nVerstuurd vanaf mijn iPhone"
    encrypted_text = "-----BEGIN PGP MESSAGE-----\n\nhQEMA\n-----END PGP MESSAGE-----"
    dovecot.deliver(build_mail("Re: Approve", encrypted_text, "me@phone.example", In_Reply_To=notice["Message-ID"]))
    ((_, error_mail),) = harken.wait_until(lambda: smtp.sent[1:])
    assert ENCRYPTED_WARNING in error_mail.get_content()
    dovecot.deliver(build_mail("Re: Approve", text, "me@phone.example", In_Reply_To=notice["Message-ID"]))
    assert harken.wait_until((harken.user_directory / "elsewhere.txt").exists)

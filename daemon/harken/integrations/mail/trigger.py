"""The mail trigger's type. Its hooks import their modules on first use, so a home without mail loads no IMAP code."""

from harken.config import Config
from harken.parts.part import Part
from harken.rpc.schemas.timeline import WakeExplanation
from harken.skills.skill import Skill
from harken.skills.wake_rules import BUILT_IN_SCHEMAS
from harken.store import Sql, mail_cursors
from harken.store.wake_types import MailPayload
from harken.triggers.intake import Intake
from harken.triggers.trigger import RecentEvents, TriggerType


def _create_components(intake: Intake) -> list[Part]:
    if not intake.config.mail:
        return []
    from harken.integrations.mail.account_watcher import AccountWatcher

    return [AccountWatcher(intake, name, account) for name, account in intake.config.mail.items()]


async def _list_recent_mails(intake: Intake, routine: Skill, since: float, body_limit: int) -> RecentEvents:
    from harken.integrations.mail.trigger_history import list_recent_mails

    return await list_recent_mails(intake, routine, since, body_limit)


async def _explain_mail(intake: Intake, identifier: str) -> list[WakeExplanation]:
    from harken.integrations.mail.trigger_explanations import explain_mail

    return await explain_mail(intake, identifier)


async def _reconcile_cursors(tx: Sql, config: Config) -> None:
    """Keep the cursors of exactly the folders that `config` watches."""
    mailboxes = [
        account.get_mailbox_key(folder) for account in config.mail.values() for folder in account.watched_folders
    ]
    await mail_cursors.retain_cursors(tx, mailboxes)


MAIL_TRIGGER = TriggerType(
    schema=BUILT_IN_SCHEMAS["mail"],
    create_parts=_create_components,
    payload_type=MailPayload,
    downtime_label="New mails",
    reconcile_config=_reconcile_cursors,
    list_recent_events=_list_recent_mails,
    explain_miss=_explain_mail,
)

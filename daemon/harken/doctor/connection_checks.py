"""The checks that talk to a server: the models, the mail accounts and the calendars."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.run_events import TokenUsage
from harken.common.text import format_count
from harken.config import ModelSettings
from harken.config.calendar import CalendarSettings
from harken.config.mail import MailAccount
from harken.doctor.check_result import CheckWarning
from harken.doctor.config_checks import load_config_or_defaults
from harken.integrations.mail import imap_connection
from harken.net import credentials
from harken.store.ledger import StoreLedger, has_current_format, open_shared_store


async def check_model(home: Home, settings: ModelSettings, table_name: str = "model") -> str:
    """Probe the model of `settings`, record the usage, and return a description. `table_name` names its secret.

    Raise CheckWarning if no model is set or it has a limitation, and HarkenError if it is unusable.
    """
    if not settings.name:
        raise CheckWarning(
            "No model is set, so only reminders and `say` routines work.", "Run `harken model use local`."
        )
    from harken.doctor.model_checks import probe_model
    from harken.models.factory import connect_model

    if settings.is_embedded:
        _require_weights(settings.name)
        home.create()
    model = await connect_model(home, settings, table_name)
    usage_records: list[TokenUsage] = []
    try:
        return await probe_model(model, usage_records)
    finally:
        await model.close()
        await _record_usage(home, usage_records)


async def _record_usage(home: Home, usage_records: list[TokenUsage]) -> None:
    """Add the probes to the home's usage. The doctor neither creates nor migrates a store."""
    if not has_current_format(home):
        return
    with suppress(HarkenError):  # The `databases` check reports a store that cannot be written.
        async with open_shared_store(home) as db:
            ledger = StoreLedger(db, load_config_or_defaults(home), "(doctor)")
            for usage in usage_records:
                await ledger.record_usage(usage)


def _require_weights(model_name: str) -> None:
    """Raise HarkenError unless the weights of `model_name` are on disk. This disables downloads in this process."""
    os.environ["HF_HUB_OFFLINE"] = "1"  # Report missing weights instead of downloading gigabytes.
    from harken.models import weights

    try:
        weights.fetch_weights(model_name)
    except HarkenError as error:
        is_missing = isinstance(error, weights.DownloadError)
        cause = f"The weights of {model_name} are not downloaded." if is_missing else error.cause
        raise HarkenError(cause, f"Run `harken model use {model_name}`.") from None


async def check_imap(home: Home, table_name: str, account: MailAccount) -> str:
    """Log in to `account`, open each of its `folders` read-only, and return a description. Raises HarkenError."""
    credential = await credentials.load_credential(home, table_name, account)
    async with imap_connection.connect(table_name, account, credential) as connection:
        for folder in account.folders:
            try:
                await connection.run(lambda client, folder: client.select_folder(folder, readonly=True), folder)
            except HarkenError as error:
                remediation = f"Check `folders` under [{table_name}]."
                raise HarkenError(f"The folder {folder} cannot be opened. {error.cause}", remediation) from None
    return f"Signed in to {account.host} as {account.user}, and opened {', '.join(account.folders)}."


async def check_smtp(home: Home, table_name: str, account: MailAccount) -> str:
    """Log in to the SMTP server of `account` without sending, and return a description. Raises HarkenError."""
    from harken.integrations.mail import smtp

    credential = await credentials.load_credential(home, table_name, account)
    async with smtp.connect(table_name, account, credential):
        return f"Signed in to {account.smtp_host} as {account.user}. Nothing was sent."


async def check_calendar(home: Home, table_name: str, settings: CalendarSettings) -> str:
    """Read the next seven days of the calendar `table_name`, and return a description with the event count.

    Raise CheckWarning if its data has defects, and HarkenError if it cannot be read.
    """
    from harken.integrations.calendar import sources

    now = datetime.now(UTC)
    calendar_name = table_name.removeprefix("calendar.")
    listing = await sources.read_calendar(
        home, load_config_or_defaults(home), calendar_name, now, now + timedelta(days=7)
    )
    login_detail = f"Signed in as {settings.user} with OAuth. " if settings.oauth else ""
    detail = f"{login_detail}It has {format_count(len(listing.events), 'event')} in the next seven days."
    if listing.warnings:
        defects = f"{format_count(len(listing.warnings), 'defect')}: {' '.join(listing.warnings[:3])}"
        raise CheckWarning(
            f"{detail} Reading it found {defects}", "Correct them in the program that writes the calendar."
        )
    return detail

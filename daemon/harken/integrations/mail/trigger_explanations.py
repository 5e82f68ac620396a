"""Explain, for `harken why`, what became of a mail and why a routine did not wake on it."""

from dataclasses import dataclass
from typing import Any

from harken.common.errors import HarkenError
from harken.integrations.mail import filters, imap_connection, imap_read, imap_search, imap_write
from harken.integrations.mail.message import Mail
from harken.integrations.mail.query import Query
from harken.net import credentials
from harken.rpc.schemas.timeline import WakeExplanation
from harken.store import generated_items, skills, timeline
from harken.triggers.explanations import explain_unwoken_match
from harken.triggers.intake import Intake

MAX_EXPLAINED_MAILS = 3  # For each account.


@dataclass(frozen=True, slots=True)
class _Match:
    folder: str
    mail: Mail
    arrived_at: float


async def explain_mail(intake: Intake, query: str) -> list[WakeExplanation]:
    """Explain the newest mails that have the Message-ID or the words `query`. Raise HarkenError if there is none."""
    query = query.strip()
    explanations: list[WakeExplanation] = []
    for account_name, account in intake.config.mail.items():
        table = f"mail.{account_name}"
        try:
            credential = await credentials.load_credential(intake.home, table, account)
            async with imap_connection.connect(table, account, credential) as connection:
                matches = await connection.run(_find_mails, query)
                explanations += [await _explain_match(intake, account_name, match) for match in matches]
        except HarkenError as error:
            explanations.append({"about": table, "wakes": [], "reasons": [f"It cannot be read. {error}"]})
    if not any(explanation["wakes"] for explanation in explanations):  # The mail may have left the server.
        outcomes = await timeline.list_wake_outcomes(intake.db, "mail", "message_id", f"<{query.strip('<>')}>")
        if outcomes:
            explanations.append({"about": outcomes[-1]["summary"], "wakes": outcomes, "reasons": []})
    if not explanations:
        raise HarkenError(f"No account has a mail with the Message-ID or the words {query!r:.100}.")
    return explanations


def _find_mails(client: Any, query: str) -> list[_Match]:
    """Return the newest mails with the Message-ID `query`, or else with its words, oldest first. This blocks."""
    matches = []
    is_message_id = "@" in query and " " not in query
    for folder in imap_search.list_folders(client):
        uids = imap_write.find_by_message_id(client, folder, query) if is_message_id else []
        envelopes = imap_read.fetch_envelopes(client, uids[-MAX_EXPLAINED_MAILS:])
        matches += [_Match(folder, envelope.mail, envelope.arrived_at or 0) for envelope in envelopes if envelope.mail]
    if not matches:
        for folder in imap_search.list_folders(client):
            hits = imap_search.find_newest_hits(client, folder, Query(query), MAX_EXPLAINED_MAILS)
            matches += [_Match(folder, hit.mail, hit.arrived_at) for hit in hits]
    return sorted(matches, key=lambda match: match.arrived_at)[-MAX_EXPLAINED_MAILS:]


async def _explain_match(intake: Intake, account_name: str, match: _Match) -> WakeExplanation:
    mail = match.mail
    outcomes = (
        await timeline.list_wake_outcomes(intake.db, "mail", "message_id", mail.message_id) if mail.message_id else []
    )
    triggered_routines = {outcome["routine"] for outcome in outcomes}
    generated_causes = await generated_items.filter_generated(
        intake.db, map(generated_items.format_mail_key, mail.causal_ids)
    )
    is_watched = match.folder.casefold() in map(str.casefold, intake.config.mail[account_name].folders)
    reasons = []
    for routine in await skills.list_all_routines(intake.db, intake.routines):
        mail_filters = [rule.mail for rule in routine.wakes if rule.mail is not None]
        if not mail_filters or routine.name in triggered_routines:
            continue
        if not is_watched:
            reason = f"{match.folder} is not among the `folders` of [mail.{account_name}]."
        elif not any(
            filters.matches_filter(mail_filter, account_name, match.folder, mail) for mail_filter in mail_filters
        ):
            reason = f"it wakes only on {'; '.join(map(str, mail_filters))}."
        elif generated_causes:
            reason = "Harken sent or moved this itself, or it is an automatic answer to such a mail."
        else:
            reason = await explain_unwoken_match(intake, routine, match.arrived_at, f"mail.{account_name}")
        reasons.append(f"{routine.name} did not wake: {reason}")
    if not (reasons or outcomes):
        reasons = ["No routine watches mail."]
    description = f"{mail.sender}: {mail.subject} ({match.folder} in {account_name})"
    return {"about": description, "wakes": outcomes, "reasons": reasons}

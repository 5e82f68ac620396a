"""Read what the owner wrote in reply to a mailed notice. This runs in a child."""

from email.message import Message

from harken.common.errors import HarkenError
from harken.common.sent_notice import SentNotice
from harken.integrations.mail import mime_parts, signatures
from harken.integrations.mail.content import ENCRYPTED_WARNING, ContentReader
from harken.integrations.mail.message import MAX_TEXT_LENGTH, parse_headers
from harken.integrations.mail.quotations import split_own_text
from harken.integrations.mail.quote_headers import Origin

MAX_FILES = 10

_SIGNATURE_TYPES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")


def parse_reply(raw: bytes, sent_notice: SentNotice | None = None) -> tuple[str, list[tuple[str, bytes]]]:
    """Return the owner's own text in the reply `raw`, and the name and content of each attached file.

    Raise HarkenError with the cause if the reply is encrypted, or if no part of it can be read.
    """
    message = mime_parts.parse_mime(raw)
    headers = parse_headers(raw, default_codec=None)
    content = ContentReader(prefers_plain=True).read_part(message)
    if ENCRYPTED_WARNING in content.warnings:
        raise HarkenError(ENCRYPTED_WARNING, "Send it again without encryption.")
    body = content.body
    if content.warnings and not (body or content.files):
        raise HarkenError(" ".join(dict.fromkeys(content.warnings)))
    addresses = tuple(recipient.address for recipient in headers.to if recipient.address)
    owner_names = tuple(filter(None, (headers.sender.address, headers.sender.name)))
    origin = Origin(sent_notice.subject if sent_notice else "", addresses, owner_names, is_known=bool(sent_notice))
    sent_text = sent_notice.text if sent_notice else None
    is_mutable = bool(sent_notice and sent_notice.is_mutable)
    sections = split_own_text(body[:MAX_TEXT_LENGTH], sent_text, origin, is_mutable=is_mutable)
    text = signatures.remove_app_signature("\n".join(sections).strip())
    if sent_notice:
        html_signatures = _list_html_signatures(message)
        answer = signatures.find_signed_answer(
            sections, sent_notice.is_exact_answer, headers.sender.name, html_signatures
        )
        text = answer or text
    attached_files = [file for file in content.files if file.attachment.type not in _SIGNATURE_TYPES]
    files = []
    for file in attached_files[:MAX_FILES]:
        file_content = file.read()
        files.append((file.attachment.name, file_content.encode() if isinstance(file_content, str) else file_content))
    notes = []
    if len(body) > MAX_TEXT_LENGTH:
        notes.append(f"[Partial: only the first {MAX_TEXT_LENGTH:,} characters of this reply were read.]")
    if len(attached_files) > MAX_FILES:
        notes.append(f"[Partial: only the first {MAX_FILES} of its {len(attached_files)} files were read.]")
    return "\n".join([text, *notes]).strip(), files


def _list_html_signatures(message: Message) -> list[str]:
    html_parts = (part for part in mime_parts.iterate_leaves(message) if part.get_content_type() == "text/html")
    html = "".join(mime_parts.decode_part(part).text for part in html_parts)
    return signatures.list_html_signatures(html[: mime_parts.MAX_HTML_LENGTH]) if html else []

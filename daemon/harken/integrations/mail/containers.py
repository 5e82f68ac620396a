"""Unpack the formats that hide a message inside one part: Outlook's winmail.dat and opaque S/MIME signatures."""

from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from mimetypes import guess_file_type
from typing import Any

from asn1crypto.cms import ContentInfo
from tnefparse import TNEF

from harken.integrations.mail.mime_parts import MAX_DEPTH


def unpack_tnef(content: bytes) -> bytes:
    """Return the body and the files of a winmail.dat as a MIME message."""
    return _build_message(TNEF(content, do_checksum=False), 0).as_bytes()


def _build_message(tnef: Any, depth: int) -> Message:
    if depth >= MAX_DEPTH:
        raise RecursionError
    message = MIMEMultipart()
    body = tnef.htmlbody or tnef.body
    if body:
        text = body.decode(tnef.codepage or "cp1252", "replace") if isinstance(body, bytes) else body
        message.attach(MIMEText(text.rstrip("\0"), "html" if tnef.htmlbody else "plain", "utf-8"))
    elif tnef.has_body():
        message.attach(_build_file("message.rtf", tnef.rtfbody))
    for attachment in tnef.attachments:
        if hasattr(attachment, "embed"):
            embedded_message = _build_message(attachment.embed, depth + 1)
            message.attach(_build_file(f"{attachment.long_filename()}.eml", embedded_message.as_bytes()))
        else:
            message.attach(_build_file(attachment.long_filename(), attachment.data))
    return message


def _build_file(name: str, content: bytes) -> Message:
    part = MIMEApplication(content)
    content_type = guess_file_type(name)[0]
    if content_type and not content_type.startswith("message/"):
        part.replace_header("Content-Type", content_type)
    part.add_header("Content-Disposition", "attachment", filename=("utf-8", "", name))
    return part


def unpack_smime(content: bytes) -> bytes | None:
    """Return the MIME message that `content` signs, or None if it is encrypted. The signature is not verified."""
    content_info = ContentInfo.load(content)
    if content_info["content_type"].native != "signed_data":
        return None
    return bytes(content_info["content"]["encap_content_info"]["content"].native)

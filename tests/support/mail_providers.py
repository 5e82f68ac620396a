"""Simulations of the mail providers' reported deviations from IMAP and SMTP. docs/mail.md lists the sources.

An instance serves one IMAP connection. Commands and responses are bytes, with their literals and the final CRLF.
"""

import itertools
import re

from imapclient import IMAPClient

_STRING = rb'(?:"(?:[^"\\]|\\.)*"|\{\d+\+\}\r\n[^ \r]*|[^ \r()]+)'  # Harken's search terms hold no space


def _is_command(command, pattern):
    return re.match(rb"(?i)\S+ (?:UID )?(?:%s)" % pattern, command)


class Provider:
    """Has no deviations."""

    folders = ("Archive", "Trash", "Drafts", "Sent")
    archive_folder = "Archive"
    sent_folder = "Sent"
    hidden_capabilities = ()

    def __init__(self, dovecot):
        self._dovecot = dovecot

    def intercept_command(self, command):
        """Return the reply that follows the tag, or None to pass `command` on."""

    def rewrite_command(self, command):
        """Return `command` as Dovecot should receive it."""
        return command

    def rewrite_response(self, response):
        """Return `response` as the client should receive it."""
        if re.match(rb"\S+ (?:OK \[)?CAPABILITY ", response):
            for capability in self.hidden_capabilities:
                response = re.sub(rb" %s\b" % capability.encode(), b"", response)
        return response

    @classmethod
    def accept_mail(cls, dovecot, user, content):
        """Return the mail as its recipients get it, and the SMTP reply."""
        return content, "250 OK"


class Gmail(Provider):
    """Folders are labels on the mail in All Mail. A search does not find part of a Message-ID."""

    folders = ("Trash", "Drafts", "Sent")
    archive_folder = "All Mail"

    def __init__(self, dovecot):
        super().__init__(dovecot)
        self._user = None
        self._selected_folder = None

    def rewrite_command(self, command):
        if match := _is_command(command, rb'LOGIN "?([^" ]+)'):
            self._user = match[1].decode()
        if match := _is_command(command, rb'(?:SELECT|EXAMINE) "?([^"\r]+)'):
            self._selected_folder = match[1].decode()
        is_archive_opened = match and self._selected_folder == self.archive_folder
        if self._user and (is_archive_opened or _is_command(command, rb"LIST|MOVE|COPY")):
            self._synchronize_archive()
        if self._selected_folder == self.archive_folder and b"Trash" not in command:
            command = re.sub(rb"\A(\S+ UID) MOVE", rb"\1 COPY", command)  # adds a label
        if _is_command(command, rb"SEARCH"):
            command = re.sub(rb'HEADER \S+ "?(?![<"])[^ \r]+', b"NOT ALL", command)
        return command

    def intercept_command(self, command):
        match = _is_command(command, rb'MOVE (\d+) "All Mail"')
        if match is None or self._selected_folder in ("Trash", "Junk"):
            return None
        with self._connect() as client:  # only removes the label
            client.select_folder(self._selected_folder)
            client.delete_messages([int(match[1])])
            client.uid_expunge([int(match[1])])
        return "OK Success"

    def rewrite_response(self, response):
        if response.startswith(b"* LIST ") and response.endswith(b'"All Mail"\r\n'):
            return response.replace(b"(", b"(\\All ", 1)
        return response

    def _connect(self):
        client = IMAPClient("127.0.0.1", self._dovecot.starttls_port, ssl=False)
        client.login(self._user, "pw")
        return client

    def _synchronize_archive(self):
        """Make All Mail hold each message of the other folders, except those in Trash and Junk."""
        with self._connect() as client:
            if not client.folder_exists(self.archive_folder):
                client.create_folder(self.archive_folder)
            archived_uids = _list_messages(client, self.archive_folder)
            for _, _, name in client.list_folders():
                for key, uid in _list_messages(client, name).items():
                    if name in ("Trash", "Junk") and key in archived_uids:
                        client.select_folder(self.archive_folder)
                        client.delete_messages([archived_uids.pop(key)])
                        client.expunge()
                    elif name not in ("Trash", "Junk", "Drafts") and key not in archived_uids:
                        client.copy([uid], self.archive_folder)
                        archived_uids[key] = uid


def _list_messages(client, folder_name):
    """Select `folder_name`, and return its UIDs by a key that all copies of a message share."""
    client.select_folder(folder_name, readonly=True)
    fetched = client.fetch(client.search(), ["BODY.PEEK[HEADER]", "RFC822.SIZE"])
    return {(items[b"BODY[HEADER]"], items[b"RFC822.SIZE"]): uid for uid, items in fetched.items()}


class Outlook(Provider):
    """Searches only in US-ASCII. Replaces the Message-ID of sent mail, and files that mail itself."""

    folders = ("Archive", "Deleted Items", "Drafts", "Sent Items")
    sent_folder = "Sent Items"
    _sequence_numbers = itertools.count(1)

    def intercept_command(self, command):
        if _is_command(command, rb"SEARCH CHARSET (?!US-ASCII)"):
            return "NO [BADCHARSET (US-ASCII)] The specified charset is not supported."
        return None

    @classmethod
    def accept_mail(cls, dovecot, user, content):
        message_id = f"<AM0PR07MB{next(cls._sequence_numbers):04}@eurprd07.prod.outlook.example>"
        headers = f"Message-ID: {message_id}\r\nX-Microsoft-Original-Message-ID:".encode()
        content = re.sub(rb"(?im)^Message-ID:", headers, content, count=1)
        with dovecot.connect(user) as client:
            if client.folder_exists(cls.sent_folder):
                client.append(cls.sent_folder, content, ["\\Seen"])
        return content, f"250 2.0.0 OK {message_id} [Hostname=AM0PR07MB.eurprd07.prod.outlook.example]"


class ICloud(Provider):
    """Lists a folder that cannot be opened, and marks no folder with its special use."""

    folders = ("Archive", "Deleted Messages", "Drafts", "Sent Messages")
    sent_folder = "Sent Messages"

    def intercept_command(self, command):
        if _is_command(command, rb'(?:SELECT|EXAMINE|STATUS) "?Recipes'):
            return "NO [NONEXISTENT] Mailbox does not exist (took 1 ms)"
        return None

    def rewrite_response(self, response):
        if re.match(rb"\* LIST .* INBOX\r\n", response):
            return response + b'* LIST () "." "Recipes"\r\n'
        return response


class Yahoo(Provider):
    """Fails a search on In-Reply-To or References, and finds nothing by Message-ID."""

    def intercept_command(self, command):
        if _is_command(command, rb'SEARCH .*HEADER "?(?:In-Reply-To|References)'):
            return "NO [SERVERBUG] UID SEARCH Server error - Please try again later"
        return None

    def rewrite_command(self, command):
        if _is_command(command, rb"SEARCH"):
            return re.sub(rb"(?i)HEADER Message-ID %s" % _STRING, b"NOT ALL", command)
        return command


class QQ(Provider):
    """Every search key that takes a string matches all mail."""

    def rewrite_command(self, command):
        if _is_command(command, rb"SEARCH"):
            return re.sub(rb"\b(?:FROM|TO|CC|SUBJECT|TEXT|BODY|HEADER \S+) %s" % _STRING, b"ALL", command)
        return command


class NetEase(Provider):
    """163.com never reports UIDNEXT, opens no folder before ID, fails a search by sender, and lacks IDLE and MOVE."""

    hidden_capabilities = ("IDLE", "MOVE")

    def __init__(self, dovecot):
        super().__init__(dovecot)
        self._is_identified = False

    def intercept_command(self, command):
        if _is_command(command, rb"ID "):
            self._is_identified = True
        if _is_command(command, rb"SELECT|EXAMINE") and not self._is_identified:
            return "NO SELECT Unsafe Login"
        if _is_command(command, rb"SEARCH .*\bFROM "):
            return "BAD Parse command error"
        return None

    def rewrite_response(self, response):
        if response.startswith(b"* OK [UIDNEXT "):
            return b""
        if response.startswith(b"* STATUS "):
            return re.sub(rb" ?UIDNEXT \d+", b"", response)
        return super().rewrite_response(response)


PROVIDERS = {"gmail": Gmail, "outlook": Outlook, "icloud": ICloud, "yahoo": Yahoo, "qq": QQ, "163": NetEase}


def get_provider(name):
    """Return the class for `name`, or None if `name` is empty."""
    if name and name not in PROVIDERS:
        raise ValueError(f"There is no simulation of {name!r}. There are: {', '.join(PROVIDERS)}.")
    return PROVIDERS.get(name)

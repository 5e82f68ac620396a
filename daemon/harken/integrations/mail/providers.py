"""The servers of the common mail providers, by the domains of their addresses."""

from dataclasses import dataclass
from fnmatch import fnmatch


@dataclass(frozen=True)
class Provider:
    """The IMAP and SMTP settings of a mail provider."""

    host: str
    smtp_host: str
    smtp_port: int = 587
    password_description: str = "your password"
    requires_oauth: bool = False  # it takes no password at all
    port: int | None = None  # of IMAP, if it is not the default
    setup_hint: str = ""  # what the owner has to do before a login can succeed


def _join_domains(name: str, suffixes: str) -> str:
    """Return `name` joined with each of the space-separated `suffixes`.

    A wildcard could send a password to the wrong provider: yahoo.co.jp, for one, is another company.
    """
    return " ".join(f"{name}.{suffix}" for suffix in suffixes.split())


_APP_PASSWORD = "an app password from "
_ENABLE_IMAP = "This provider refuses every login until POP3 and IMAP access is enabled in its webmail settings."
_EXPORT_CERTIFICATE = "Proton needs a running Bridge, its password, and its exported certificate as the CA file."
_YAHOO_DOMAINS = _join_domains("yahoo", "com ca de es fr it se co.nz co.uk com.ar com.au com.br com.mx")
_AOL_DOMAINS = _join_domains("aol", "com de es fr it se co.nz co.uk com.ar com.au com.br com.mx")
_GMX_NET_DOMAINS = _join_domains("gmx", "net at biz ch de eu info org")
_GMX_COM_DOMAINS = _join_domains(
    "gmx", "com ca cn es fr hk ie it li ph pt ru se sg tm tw us co.in co.uk com.br com.my com.tr"
)
_POSTEO_DOMAINS = _join_domains(
    "posteo",
    "de at be ca ch cl co co.uk com com.br cr cz dk ee es eu fi gl gr hn hr hu ie in is it jp la li lt lu me mx my "
    "net nl no nz org pe pl pm pt ro se sg si tn uk us",
)
_PROVIDERS_BY_DOMAINS = {
    "gmail.com googlemail.com": Provider(
        "imap.gmail.com", "smtp.gmail.com", 587, _APP_PASSWORD + "myaccount.google.com/apppasswords"
    ),
    "outlook.* hotmail.* live.* msn.com": Provider(
        "outlook.office365.com", "smtp-mail.outlook.com", requires_oauth=True
    ),
    "icloud.com me.com mac.com": Provider(
        "imap.mail.me.com", "smtp.mail.me.com", 587, _APP_PASSWORD + "account.apple.com"
    ),
    f"{_YAHOO_DOMAINS} ymail.com rocketmail.com cox.net": Provider(
        "imap.mail.yahoo.com", "smtp.mail.yahoo.com", 465, _APP_PASSWORD + "Yahoo"
    ),
    f"{_AOL_DOMAINS} aim.com netscape.net netscape.com compuserve.com cs.com wmconnect.com": Provider(
        "imap.aol.com", "smtp.aol.com", 465, _APP_PASSWORD + "AOL"
    ),
    "fastmail.com fastmail.fm": Provider(
        "imap.fastmail.com", "smtp.fastmail.com", 465, _APP_PASSWORD + "Fastmail's settings"
    ),
    f"{_GMX_NET_DOMAINS} mein.gmx mail.gmx email.gmx": Provider(
        "imap.gmx.net", "mail.gmx.net", setup_hint=_ENABLE_IMAP
    ),
    _GMX_COM_DOMAINS: Provider("imap.gmx.com", "mail.gmx.com", setup_hint=_ENABLE_IMAP),
    "web.de": Provider("imap.web.de", "smtp.web.de", setup_hint=_ENABLE_IMAP),
    _POSTEO_DOMAINS: Provider("posteo.de", "posteo.de"),
    "proton.me protonmail.com protonmail.ch pm.me": Provider(
        "127.0.0.1",
        "127.0.0.1",
        1025,
        "the password that Proton Mail Bridge shows",
        port=1143,
        setup_hint=_EXPORT_CERTIFICATE,
    ),
    "mailbox.org": Provider("imap.mailbox.org", "smtp.mailbox.org"),
    "zoho.com zohomail.com": Provider("imap.zoho.com", "smtp.zoho.com"),
    "qq.com": Provider("imap.qq.com", "smtp.qq.com", 465, "the authorisation code from QQ Mail's settings"),
    "163.com": Provider("imap.163.com", "smtp.163.com", 465, "the authorisation code from 163's settings"),
}


def find_provider(address: str) -> Provider | None:
    """Return the provider of the domain of `address`, or None if it has no preset."""
    domain = address.rpartition("@")[2].lower()
    return next(
        (
            provider
            for domain_patterns, provider in _PROVIDERS_BY_DOMAINS.items()
            if any(fnmatch(domain, name) for name in domain_patterns.split())
        ),
        None,
    )


def append_setup_hint(remediation: str, address: str) -> str:
    """Return `remediation`, followed by the `setup_hint` of the provider of `address` if there is one."""
    provider = find_provider(address)
    return f"{remediation} {provider.setup_hint}" if provider and provider.setup_hint else remediation

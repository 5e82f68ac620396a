"""TLS contexts. Creating one takes tens of milliseconds, so they are shared."""

import ssl
from functools import cache
from pathlib import Path

from harken.common.errors import HarkenError, describe_error


@cache
def get_tls_context() -> ssl.SSLContext:
    """Return the shared TLS context for web requests, with the default certificate authorities of httpx."""
    import httpx  # A resident that only watches mail does not need it.

    return httpx.create_ssl_context()


@cache
def get_account_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Return a shared TLS context that trusts `ca_file`, or the system's authorities if it is None.

    Raise HarkenError if `ca_file` cannot be loaded.
    """
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise HarkenError(f"The ca_file {ca_file} cannot be used: {describe_error(error)}") from None

"""Network access that several integrations share: HTTP with address checks, proxies and TLS contexts."""

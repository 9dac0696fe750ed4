"""Talking to model providers. Their differences end here."""

from app_server.imports import without_optional

# With click, httpx also loads its command-line client, which takes twice as long as the rest.
with without_optional("click"):
    import httpx  # noqa: F401

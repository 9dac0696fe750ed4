"""Talking to model providers. Their differences end here."""

import sys

# httpx imports its command-line client, and with it click and rich, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

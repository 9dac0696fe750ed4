"""Talking to model providers. Their differences end here."""

import sys

# Where its optional `click` is installed, httpx loads its command-line client and `rich` with it,
# which takes twice as long as the rest. So it is first imported with `click` out of sight.
if "click" not in sys.modules:
    sys.modules["click"] = None  # type: ignore[assignment]
    try:
        import httpx  # noqa: F401
    finally:
        del sys.modules["click"]

"""What a user is told where bubblewrap cannot work."""

import pytest

from app_server.sandbox.choice import remedy

APPARMOR = {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1"}


@pytest.mark.parametrize(
    ("files", "programs", "said", "unsaid"),
    [
        ({}, {"dnf"}, "sudo dnf install bubblewrap", "apparmor"),
        (APPARMOR, {"apt", "bwrap"}, "apparmor_parser -r", "Install it"),
        (APPARMOR | {"/.dockerenv": ""}, {"bwrap"}, "seccomp=unconfined", "apparmor_parser"),
        ({"/proc/sys/user/max_user_namespaces": "0"}, {"bwrap"}, "max_user_namespaces=", "Install"),
        (
            {"/proc/sys/kernel/unprivileged_userns_clone": "0"},
            {"bwrap"},
            "userns_clone=1",
            "Install",
        ),
        ({}, {"bwrap"}, "bwrap --unshare-user", "Install"),
    ],
)
def test_the_remedy_fits_the_cause(files, programs, said, unsaid):
    text = remedy(files.get, lambda name: name if name in programs else None)
    assert (said in text, unsaid in text) == (True, False)

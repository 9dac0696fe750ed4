"""Reading a destination, and what lists say of it. Nothing here connects."""

import anyio
import pytest

from app_server.errors import ToolError
from app_server.network.hosts import Target, listing, normal_host, reach_of
from app_server.network.proxy import Proxy
from app_server.network.upstream import upstream_for


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("PyPI.Test.", "pypi.test"),
        ("127.1", "127.0.0.1"),
        ("0x7f000001", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("0:0:0:0:0:0:0:1", "::1"),
    ],
)
def test_a_host_has_one_spelling(given, expected):
    assert normal_host(given) == expected


@pytest.mark.parametrize(
    "given", ["", "a b", "a\nb", "a..b", "*.test", "é.test", "fe80::1%lo", "a" * 64]
)
def test_what_is_no_host_is_refused(given):
    with pytest.raises(ValueError, match="host name"):
        normal_host(given)


REACH = {
    "public": ["pypi.test", "8.8.8.8", "2606:4700::1", "64:ff9b::808:808"],
    "private": [
        "127.0.0.2",
        "::1",
        "10.1.2.3",
        "100.64.0.1",
        "fd12::1",
        "64:ff9b::a00:1",
        "a.localhost",
    ],
    "barred": ["169.254.0.7", "fe80::1", "224.0.0.1", "ff0e::1", "0.0.0.0", "64:ff9b::a9fe:7"],
}


@pytest.mark.parametrize(("host", "reach"), [(x, kind) for kind in REACH for x in REACH[kind]])
def test_reach(host, reach):
    assert reach_of(host) == reach


@pytest.mark.parametrize(
    ("domains", "host", "expected"),
    [
        ({"A.test": "allow"}, "a.test", "allow"),
        ({"a.test": "allow"}, "b.a.test", None),
        ({"*.a.test": "allow"}, "a.test", None),
        ({"*.a.test": "allow"}, "c.b.a.test", "allow"),
        ({"*.a.test": "allow"}, "ba.test", None),
        ({"**.a.test": "allow"}, "a.test", "allow"),
        ({"*": "allow", "b.test": "deny"}, "b.test", "deny"),
        ({"**.a.test": "deny", "b.a.test": "allow"}, "b.a.test", "deny"),
        ({"*": "allow"}, "10.0.0.1", None),
        ({"*": "deny"}, "10.0.0.1", "deny"),
        ({"10.0.0.1:443": "allow"}, "10.0.0.1", "allow"),
        ({"10.0.0.1:80": "allow"}, "10.0.0.1", None),
    ],
)
def test_lists(domains, host, expected):
    assert listing(domains.items(), Target(host, 443, "https")) == expected


def test_a_barred_address_is_refused_whatever_the_user_would_say():
    async def allow(target):
        pass

    with pytest.raises(ToolError, match="never connects"):
        anyio.run(Proxy(allow, print, {})._permit, Target("169.254.0.9", 80, "http"))


def test_the_users_proxy_is_skipped_where_they_say_so():
    env = {"https_proxy": "corp.test:3128", "no_proxy": ".inner.test"}
    assert upstream_for(Target("a.test", 443, "https"), env)[:3] == ("corp.test", 3128, False)
    assert upstream_for(Target("a.inner.test", 443, "https"), env) is None
    with pytest.raises(OSError, match="http:// or https://") as refusal:
        upstream_for(Target("a.test", 443, "https"), {"https_proxy": "socks5://me:hush@corp.test"})
    assert "hush" not in str(refusal.value)

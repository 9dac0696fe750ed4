import pytest

from tests.network.sites import site


@pytest.fixture(autouse=True)
def _no_inherited_proxy(request):
    if "rig" in request.fixturenames:
        env = request.getfixturevalue("rig").env
        for name in [name for name in env if name.lower().endswith("_proxy")]:
            del env[name]


@pytest.fixture
def web():
    with site() as server:
        yield server


@pytest.fixture
def upstream(rig):
    """The user's own proxy, which answers for every name, so that none is ever looked up."""
    with site("127.0.0.1") as server:
        url = f"http://me:hush%40hush@{server.authority}"
        rig.env |= {"http_proxy": url, "https_proxy": url}
        yield server

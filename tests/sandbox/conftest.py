import pytest

from tests.sandbox.developer import developer_of


@pytest.fixture
def developer(rig):
    with developer_of(rig) as developer:
        yield developer

"""The handlers' routes and the protocol's method table say the same."""

from typing import get_type_hints

from app_server.handlers.routing import routes_of
from protocol.methods import CLIENT_REQUESTS


def test_each_method_has_one_handler_with_its_own_types():
    table = {name: method for name, method in CLIENT_REQUESTS.items() if name != "initialize"}
    routed = {
        name: (area, route.params, get_type_hints(route.handler)["return"])
        for area in {method.area for method in table.values()}
        for name, route in routes_of(area).items()
    }
    assert routed == {name: (x.area, x.params, x.response) for name, x in table.items()}

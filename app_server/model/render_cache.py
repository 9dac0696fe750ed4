"""Keeps a conversation's items in a wire's form, so that a request renders only what is new."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

from app_server.model.items import ModelItem


class RenderCache:
    def __init__(self) -> None:
        self._form: object = None
        self._items: Sequence[ModelItem] = ()
        self._rendered: list[Any] = []

    def render(
        self, items: Sequence[ModelItem], form: object, render: Callable[[ModelItem], Any]
    ) -> list[Any]:
        """`form` is all that `render` depends on. An item that it gives None for is left out."""
        known = len(self._items)
        if form != self._form or len(items) < known or not all(map(is_, items, self._items)):
            known, self._rendered = 0, []
        self._rendered += [each for each in map(render, items[known:]) if each is not None]
        self._form, self._items = form, items
        return self._rendered

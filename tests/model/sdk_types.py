"""Checking a request's body against the types of a provider's own SDK."""

import types
import typing
from collections.abc import Iterable

import typing_extensions
from pydantic import ValidationError


def fits(value, kind):
    """Stricter than pydantic, which checks an `Iterable` lazily and lets unknown members by."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return fits(value, kind.__value__)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        members = typing.get_type_hints(kind, include_extras=True)
        needed = {name for name, it in members.items() if typing.get_origin(it) is typing.Required}
        known = isinstance(value, dict) and needed <= set(value) <= set(members)
        return known and all(fits(member, members[name]) for name, member in value.items())
    if origin is dict:
        return isinstance(value, dict)
    if origin is not None and issubclass(origin, Iterable):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return isinstance(value, kind)


def survives(body, model):
    """For SDKs of pydantic models, which drop what they do not know: nothing may be dropped."""

    def within(sent, kept):
        if isinstance(sent, dict):
            return isinstance(kept, dict) and all(within(v, kept.get(k)) for k, v in sent.items())
        if isinstance(sent, list):
            return isinstance(kept, list) and all(map(within, sent, kept))
        return sent == kept

    try:
        return within(body, model.model_validate(body).model_dump(by_alias=True, mode="json"))
    except ValidationError:
        return False

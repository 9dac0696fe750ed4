"""What happened in a turn that no item of the plain protocol can tell: the `asides` extension."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire
from protocol.items import InTurn


class Abandoned(Wire):
    """A response broke off and is being asked for again. These items were that attempt's."""

    type: Literal["abandoned"] = "abandoned"
    item_ids: list[str]


class AnsweredQuestion(Wire):
    question: str
    answers: list[str]


class Answered(Wire):
    """The user has answered `item/tool/requestUserInput`, or given a reason for declining."""

    type: Literal["answered"] = "answered"
    questions: list[AnsweredQuestion]


Aside = Annotated[Abandoned | Answered, Field(discriminator="type")]


class PlacedAside(Wire):
    items_before: int
    aside: Aside


class TurnAsides(Wire):
    asides: list[PlacedAside]


class TurnAsideNotification(InTurn):
    aside: Aside

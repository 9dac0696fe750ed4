"""What every harness is given, and what it reports of one try at a task."""

from dataclasses import dataclass, field
from typing import NamedTuple

from protocol.conformance.expect import Json

# Limits count requests and tokens, never seconds, so that a busy machine gives the same results.
MAX_STEPS = 10
MAX_TOKENS_IN_A_STEP = 400  # The local model's server enforces it.


class Endpoint(NamedTuple):
    url: str
    model: str
    key: str


@dataclass
class Attempt:
    answer: str = ""
    steps: int = 0  # Requests to the model.
    input_tokens: int = 0
    output_tokens: int = 0
    transcript: list[Json] = field(default_factory=list)

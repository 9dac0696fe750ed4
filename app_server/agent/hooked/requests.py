"""The hooks before and after each request to the model. They only watch."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio

from app_server.agent.hooked.firing import about, fire, occasion_of
from app_server.agent.turn import AgentTurn
from app_server.ids import new_id
from app_server.model.events import Usage


class RequestHooks:
    """For one thing that is asked of the model, and the attempts at it."""

    def __init__(self, turn: AgentTurn, kind: str, spent: list[Usage]) -> None:
        """What each attempt costs is added to `spent`, by whoever makes it."""
        self._turn = turn
        self._spent = spent
        self._attempts = 0
        self._members = {"kind": kind, "request_id": new_id(), "thread_id": turn.scope.thread.id}

    @asynccontextmanager
    async def around_attempt(self) -> AsyncIterator[None]:
        self._attempts += 1
        turn, run_id, counted = self._turn, new_id(), len(self._spent)
        members: dict[str, Any] = {**self._members, "attempt_number": self._attempts}
        await fire(turn, "PreModelRequest", about(**members), call_id=run_id)
        status, error = "cancelled", None
        try:
            yield
            status = "completed"
        except Exception as failure:
            status, error = "failed", str(failure)
            raise
        finally:
            usage = _counts(self._spent[-1]) if self._spent[counted:] else None
            ended = about(
                **members, status=status, error=error, token_usage=usage, response_id=None
            )
            if status == "cancelled":  # Neither an interrupt nor a steer should wait for a hook.
                with anyio.CancelScope(shield=True):
                    hooks = turn.scope.thread.hooks
                    await hooks.fire(occasion_of(turn), "PostModelRequest", ended, wait=False)
            else:
                await fire(turn, "PostModelRequest", ended, call_id=run_id)


def _counts(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input,
        "cached_input_tokens": usage.cached,
        "cache_write_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
        "reasoning_output_tokens": usage.reasoning,
        "total_tokens": usage.input + usage.output,
    }

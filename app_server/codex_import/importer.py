"""One rollout to one thread, under the same id.

Importing again changes nothing, unless the rollout has grown and the thread has not been continued
here: then the thread is replaced. It is built unlisted, and takes its place in one transaction.
"""

import json
from pathlib import Path
from typing import Any, Literal

from app_server.agent.history import Record, Reset
from app_server.agent.trimming import made_valid
from app_server.codex_import.files import Line, Rollouts
from app_server.codex_import.items import editor_item, model_record, with_context
from app_server.ids import new_id, now_ms
from app_server.model.items import Opaque, message
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.catalog import PREVIEW_CHARACTERS, ThreadRow
from app_server.store.log import Log
from app_server.store.store import Store
from app_server.store.timeline import Timeline, text_of
from protocol.base import dump
from protocol.history import ThreadItemEntry
from protocol.policy import ReadOnly
from protocol.threads import GitInfo
from protocol.turns import Turn, TurnError

Outcome = Literal["imported", "updated", "unchanged", "continued here", "empty"]


async def import_thread(store: Store, rollouts: Rollouts, thread_id: str) -> Outcome:
    path = rollouts.current[thread_id]
    stamp = json.dumps({"file": path.name, "bytes": path.stat().st_size}).encode()
    if (existing := store.find(thread_id)) is None:
        return "imported" if _build(store, rollouts, thread_id, stamp, None) else "empty"
    log = Log(store.database, existing.key)
    if (last := log.latest("imported")) and last.data == stamp:
        return "unchanged"
    async with store.claimed(existing):
        if last is None or log.read("turn", "queued", after=last.position, limit=1):
            return "continued here"
        return "updated" if _build(store, rollouts, thread_id, stamp, existing) else "empty"


def _build(
    store: Store, rollouts: Rollouts, thread_id: str, stamp: bytes, old: ThreadRow | None
) -> bool:
    database, path, now = store.database, rollouts.current[thread_id], now_ms()
    header = rollouts.header(path)
    draft = catalog.add(database, ThreadRow(new_id(), "", "", "", now, now, now))
    store.claims.take(draft.key)
    try:
        writer = _Writer(Log(database, draft.key), header)
        for line in rollouts.lines(path):
            writer.take(line)
        if not writer.finish():
            return False
        writer.log.append("imported", stamp)
        with database.together():
            if old:
                catalog.remove(database, old.key)
            catalog.update(
                database,
                draft.key,
                **writer.columns(),
                id=thread_id,
                listed=True,
                name=(old and old.name) or rollouts.names.get(thread_id),
                archived=old.archived if old else rollouts.is_archived(path),
            )
        return True
    finally:
        if catalog.find(database, draft.id):
            catalog.remove(database, draft.key)
        store.claims.release(draft.key)


class _Writer:
    """Replays a rollout's lines into a log."""

    def __init__(self, log: Log, header: Line) -> None:
        self.log = log
        self._timeline = Timeline(log)
        self._header = header
        self._settings = Settings(
            cwd=Path(header.payload["cwd"]),
            provider=header.payload.get("model_provider") or "openai",
            model="",
            approval_policy="on-request",
            sandbox=ReadOnly(),
        )
        self._turn: tuple[int, Turn] | None = None
        self._marks_turns = False  # The oldest rollouts do not: there, each request starts one.
        self._records: list[Record] = []
        self._preview = ""
        self._last_ms = header.at_ms

    def take(self, line: Line) -> None:
        payload = line.payload
        self._last_ms = max(self._last_ms, line.at_ms)
        match line.type:
            case "task_started" | "turn_started":
                self._marks_turns = True
                self._start_turn(payload.get("turn_id") or new_id(), line)
            case "task_complete" | "turn_complete" | "turn_aborted":
                self._end_turn(line)
            case "turn_context":
                self._settings = with_context(self._settings, payload)
            case "response_item":
                self._add_record(line)
            case "compacted":
                self._reset(payload)
            case "thread_rolled_back":
                self._end_turn(None)
                turns = self.log.read("turn", backwards=True, limit=payload["num_turns"])
                if turns:
                    self.log.cut(turns[-1].position)
            case _:
                self._add_item(line)

    def finish(self) -> bool:
        """False if there was no turn."""
        self._end_turn(None)
        self.log.append("settings", self._settings.to_json())
        return self.log.latest("turn") is not None

    def columns(self) -> dict[str, Any]:
        meta = self._header.payload
        git = meta.get("git") or {}
        info = GitInfo(sha=git.get("commit_hash"), branch=git.get("branch"))
        source = meta.get("source", "cli")
        return {
            "cwd": str(self._settings.cwd),
            "provider": self._settings.provider,
            "model": self._settings.model,
            "created_ms": self._header.at_ms,
            "updated_ms": self._last_ms,
            "recency_ms": self._last_ms,
            "preview": self._preview[:PREVIEW_CHARACTERS],
            "source": source if source in ("cli", "vscode", "exec") else "unknown",
            "forked_from": meta.get("forked_from_id"),
            "git_info": info.model_dump_json() if info.sha else None,
        }

    def _start_turn(self, turn_id: str, line: Line) -> None:
        self._end_turn(None)
        status: Literal["interrupted", "completed"]
        status = "interrupted" if self._marks_turns else "completed"
        turn = Turn(id=turn_id, status=status, started_at=line.at_ms // 1000)
        self._turn = self._timeline.add_turn(turn), turn

    def _end_turn(self, line: Line | None) -> None:
        self._flush()
        if self._turn and line:
            position, turn = self._turn
            error = line.payload.get("error")
            turn.error = TurnError(message=str(error.get("message"))) if error else None
            aborted = line.type == "turn_aborted"
            turn.status = "interrupted" if aborted else "failed" if error else "completed"
            turn.completed_at, turn.duration_ms = (
                line.at_ms // 1000,
                line.payload.get("duration_ms"),
            )
            self._timeline.save_turn(position, turn)
        self._turn = None

    def _add_record(self, line: Line) -> None:
        if record := model_record(line.payload, self._settings.provider):
            if record.topic == "request" and not self._marks_turns:
                self._start_turn(new_id(), line)
            turn_id = self._turn[1].id if self._turn and record.topic else None
            self._records.append(record.model_copy(update={"turn": turn_id}))

    def _add_item(self, line: Line) -> None:
        # A background command ends after its turn.
        turn_id = line.payload.get("turn_id") or (self._turn[1].id if self._turn else None)
        if turn_id and (item := editor_item(line)):
            started_ms = line.payload.get("started_at_ms")
            times = {"started_at_ms": started_ms, "completed_at_ms": line.at_ms}
            self._timeline.add_item(ThreadItemEntry(turn_id=turn_id, item=item, **times))
            if item.type == "userMessage" and not self._preview:
                self._preview = (text_of(item) or "").strip()

    def _reset(self, payload: dict[str, Any]) -> None:
        self._flush()
        provider = self._settings.provider
        read = (model_record(raw, provider) for raw in payload.get("replacement_history") or ())
        records = made_valid([record for record in read if record])
        records = records or [Record(item=message("user", payload["message"]))]
        sealed = any(isinstance(record.item, Opaque) for record in records)
        self.log.append(
            "reset", dump(Reset(records=records, provider=provider if sealed else None))
        )

    def _flush(self) -> None:
        with self.log.database.together():
            for record in made_valid(self._records):
                self.log.append("model", dump(record))
        self._records = []

"""Cuts a thread's log back to before a turn. The files stay, so what is known of them stays too."""

from app_server.agent.history import Record
from app_server.model.items import Message
from app_server.store.log import Entry, Log

# How the model's notices of an undo and of a redo begin.
UNDONE = (
    "<user_action>\nThe user undid the changes that an earlier turn of yours made to these files"
)
REDONE = "<user_action>\nThe user brought back the changes that they had undone to these files"


def rewind(log: Log, position: int) -> None:
    """Call this in a transaction. The dropped turns can still be undone."""
    turns = log.read("turn", "dropped", after=position - 1)
    notices = [x for x in log.read("queued", after=position - 1) if _tells_of_undo(log, x)]
    log.cut(position)
    for entry in turns:
        log.append("dropped", b"{}", entry.turn)
    for entry in notices:
        log.append("queued", entry.data)


def _tells_of_undo(log: Log, entry: Entry) -> bool:
    if b"<user_action>" not in entry.data:
        return False
    record = log.parse(entry, Record)
    item = record.item
    return not record.topic and isinstance(item, Message) and item.text.startswith((UNDONE, REDONE))

"""Starting a sub-agent from its parent's context."""

from app_server.agent.history import History, Reset
from app_server.threads.thread import LoadedThread


async def share_context(parent: History, child: LoadedThread) -> None:
    """Give it the head and input of the parent's latest request, which the provider has cached."""
    provider, unsent = child.settings.provider, len(parent.records) - parent.sent
    # Another provider cannot read an encrypted compaction, and gets what that replaced.
    source = parent if provider == parent.provider else await History.load(parent.log, provider)
    assert parent.head
    await child.conversation.open_history(provider)
    history = child.conversation.history
    async with child.log.database.transaction():
        history.reset(Reset(records=source.records[: len(source.records) - unsent]))
        history.set_head(parent.head)

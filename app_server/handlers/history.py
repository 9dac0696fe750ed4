"""Reading one thread's turns and items."""

from app_server.handlers.call import Call
from app_server.threads.loaded import LoadedThreads
from app_server.threads.views import get_view, page_size
from protocol.errors import RpcError
from protocol.history import (
    ItemAnchor,
    ThreadItemsListParams,
    ThreadItemsListResponse,
    ThreadReadParams,
    ThreadReadResponse,
    ThreadTurnsListParams,
    ThreadTurnsListResponse,
)


async def thread_read(call: Call, params: ThreadReadParams) -> ThreadReadResponse:
    view = get_view(call.server.get(LoadedThreads), params.thread_id)
    return ThreadReadResponse(thread=await view.describe(with_turns=params.include_turns))


async def thread_turns_list(call: Call, params: ThreadTurnsListParams) -> ThreadTurnsListResponse:
    view = get_view(call.server.get(LoadedThreads), params.thread_id)
    return ThreadTurnsListResponse(**dict(view.turns_page(params, params.cursor)))


async def thread_items_list(call: Call, params: ThreadItemsListParams) -> ThreadItemsListResponse:
    timeline = get_view(call.server.get(LoadedThreads), params.thread_id).timeline
    cursor, direction = params.cursor, params.sort_direction or "asc"
    if isinstance(cursor, ItemAnchor):
        if not params.turn_id:
            raise RpcError("an item anchor needs a turnId")
        cursor = timeline.cursor_past(params.turn_id, cursor.item_id, direction)
    page = timeline.page("item", cursor, direction, page_size(params.limit), params.turn_id)
    return ThreadItemsListResponse(
        data=[timeline.item(entry) for entry in page.entries],
        next_cursor=page.next_cursor,
        backwards_cursor=page.backwards_cursor,
    )

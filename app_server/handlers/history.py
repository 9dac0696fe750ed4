"""Reading one thread's turns and items."""

from typing import Any

from app_server.handlers.request import Request, Route
from app_server.threads.views import page_size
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


async def thread_read(request: Request, params: ThreadReadParams) -> ThreadReadResponse:
    view = (await request.server.threads.view(params.thread_id)).for_client(request.client)
    return ThreadReadResponse(thread=await view.describe(with_turns=params.include_turns))


async def thread_turns_list(
    request: Request, params: ThreadTurnsListParams
) -> ThreadTurnsListResponse:
    view = (await request.server.threads.view(params.thread_id)).for_client(request.client)
    return ThreadTurnsListResponse(**dict(view.turns_page(params, params.cursor)))


async def thread_items_list(
    request: Request, params: ThreadItemsListParams
) -> ThreadItemsListResponse:
    timeline = (await request.server.threads.view(params.thread_id)).timeline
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


ROUTES: list[Route[Any]] = [
    Route("thread/read", ThreadReadParams, thread_read),
    Route("thread/turns/list", ThreadTurnsListParams, thread_turns_list),
    Route("thread/items/list", ThreadItemsListParams, thread_items_list),
]

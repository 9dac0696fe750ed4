"""`account/*`. A browser sign-in belongs to the client that began it, one at a time."""

from contextlib import suppress
from functools import partial
from typing import Any, get_args

import anyio

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.request import Request, Route
from app_server.ids import new_id
from app_server.model import account
from app_server.model.credentials import ApiKey, Plan, openai_credential
from app_server.model.events import ModelError
from app_server.model.providers import chosen_provider
from protocol.account import (
    AccountLoginCompletedNotification,
    AccountUpdatedNotification,
    ApiKeyAccount,
    CancelLoginAccountParams,
    CancelLoginAccountResponse,
    ChatgptAccount,
    GetAccountParams,
    GetAccountRateLimitsParams,
    GetAccountRateLimitsResponse,
    GetAccountResponse,
    LoginAccountParams,
    LoginAccountResponse,
    LogoutAccountParams,
    LogoutAccountResponse,
    PlanType,
    RateLimitSnapshot,
)
from protocol.errors import INVALID_PARAMS, RpcError
from protocol.turns import WarningNotification


async def get_account(request: Request, params: GetAccountParams) -> GetAccountResponse:
    provider = chosen_provider(load_config(request.server, None), request.server.home)
    if not provider.uses_openai_account:
        return GetAccountResponse(account=None, requires_openai_auth=False)
    home = request.server.home
    credential = openai_credential(home, provider.base_url)
    if params.refresh_token and isinstance(credential, Plan):
        with suppress(ModelError):  # A sign-in that has ended is forgotten, which the reply shows.
            await account.renew(home, credential, refused=True)
        credential = openai_credential(home, provider.base_url)
    return GetAccountResponse(account=_describe(credential), requires_openai_auth=True)


async def login_account(request: Request, params: LoginAccountParams) -> LoginAccountResponse:
    if params.type not in ("apiKey", "chatgpt"):
        raise RpcError(f"login type `{params.type[:100]}` is not supported: use apiKey or chatgpt")
    if params.type == "apiKey" and params.api_key is None:
        raise RpcError("Invalid params: missing field `apiKey`", INVALID_PARAMS)
    config = load_config(request.server, None)
    config.check_login("chatgpt" if params.type == "chatgpt" else "api")
    _cancel_sign_ins(request)
    if params.type == "chatgpt":
        return await _begin_sign_in(request, config)
    await account.store_api_key(request.server.home, params.api_key or "")
    request.after_reply(
        partial(request.client.emit, AccountLoginCompletedNotification(success=True))
    )
    request.after_reply(
        partial(request.server.broadcast, AccountUpdatedNotification(auth_mode="apikey"))
    )
    return LoginAccountResponse(type="apiKey")


async def cancel_login_account(
    request: Request, params: CancelLoginAccountParams
) -> CancelLoginAccountResponse:
    scope = request.server.sign_ins.pop(params.login_id, None)
    if scope is None:
        return CancelLoginAccountResponse(status="notFound")
    request.after_reply(scope.cancel)
    return CancelLoginAccountResponse(status="canceled")


async def logout_account(request: Request, params: LogoutAccountParams) -> LogoutAccountResponse:
    _cancel_sign_ins(request)
    if not await account.sign_out(request.server.home):
        request.after_reply(
            partial(request.client.emit, WarningNotification(message=account.UNREVOKED))
        )
    in_environment = openai_credential(request.server.home, "")
    update = AccountUpdatedNotification(auth_mode="apikey" if in_environment else None)
    request.after_reply(partial(request.server.broadcast, update))
    return LogoutAccountResponse()


async def get_account_rate_limits(
    request: Request, params: GetAccountRateLimitsParams
) -> GetAccountRateLimitsResponse:
    current = (await get_account(request, GetAccountParams())).account
    plan_type = current.plan_type if isinstance(current, ChatgptAccount) else None
    return GetAccountRateLimitsResponse(rate_limits=RateLimitSnapshot(plan_type=plan_type))


async def _begin_sign_in(request: Request, config: Config) -> LoginAccountResponse:
    login_id, scope = new_id(), anyio.CancelScope()
    waiting = request.server.sign_ins
    url, error = None, "The sign-in was cancelled."
    answered = anyio.Event()

    def show(address: str) -> None:
        nonlocal url
        url = address
        answered.set()

    async def run() -> None:
        nonlocal error
        plan = None
        try:
            with scope:
                plan = await account.sign_in(request.server.home, config, show)
        except ModelError as failure:
            error = failure.message
        finally:
            waiting.pop(login_id, None)
            answered.set()
        if url:
            _announce(request, login_id, plan, error)

    waiting[login_id] = scope
    request.client.spawn(run)
    await answered.wait()
    if url is None:
        raise RpcError(error)
    return LoginAccountResponse(type="chatgpt", login_id=login_id, auth_url=url)


def _cancel_sign_ins(request: Request) -> None:
    while request.server.sign_ins:
        request.server.sign_ins.popitem()[1].cancel()


def _announce(request: Request, login_id: str, plan: Plan | None, error: str) -> None:
    outcome = AccountLoginCompletedNotification(
        login_id=login_id, success=plan is not None, error=None if plan else error
    )
    request.client.emit(outcome)
    if plan:
        update = AccountUpdatedNotification(auth_mode="chatgpt", plan_type=_plan_type(plan))
        request.server.broadcast(update)


def _describe(credential: ApiKey | Plan | None) -> ApiKeyAccount | ChatgptAccount | None:
    if isinstance(credential, Plan):
        return ChatgptAccount(email=credential.email, plan_type=_plan_type(credential))
    return ApiKeyAccount() if credential else None


def _plan_type(plan: Plan) -> PlanType:
    return next((name for name in get_args(PlanType) if name == plan.plan_type), "unknown")


ROUTES: list[Route[Any]] = [
    Route("account/read", GetAccountParams, get_account),
    Route("account/login/start", LoginAccountParams, login_account),
    Route("account/login/cancel", CancelLoginAccountParams, cancel_login_account),
    Route("account/logout", LogoutAccountParams, logout_account),
    Route("account/rateLimits/read", GetAccountRateLimitsParams, get_account_rate_limits),
]

"""`account/*`. A browser sign-in belongs to the client that began it, one at a time."""

from contextlib import suppress
from functools import partial
from typing import get_args

import anyio

from app_server.config.load import load_config
from app_server.config.schema import Config
from app_server.handlers.call import Call
from app_server.ids import new_id
from app_server.model import account
from app_server.model.credentials import ApiKey, Plan, openai_credential
from app_server.model.events import ModelError
from app_server.model.providers import find_provider
from app_server.scope import ServerScope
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


class SignIns:
    def __init__(self, server: ServerScope) -> None:
        self.waiting: dict[str, anyio.CancelScope] = {}

    def cancel_all(self) -> None:
        while self.waiting:
            self.waiting.popitem()[1].cancel()


async def get_account(call: Call, params: GetAccountParams) -> GetAccountResponse:
    provider = find_provider(load_config(call.server, None), None)
    if not provider.uses_openai_account:
        return GetAccountResponse(account=None, requires_openai_auth=False)
    home = call.server.home
    credential = openai_credential(home, provider.base_url)
    if params.refresh_token and isinstance(credential, Plan):
        with suppress(ModelError):  # A sign-in that has ended is forgotten, which the reply shows.
            await account.renew(home, credential, refused=True)
        credential = openai_credential(home, provider.base_url)
    return GetAccountResponse(account=_describe(credential), requires_openai_auth=True)


async def login_account(call: Call, params: LoginAccountParams) -> LoginAccountResponse:
    if params.type not in ("apiKey", "chatgpt"):
        raise RpcError(f"login type `{params.type[:100]}` is not supported: use apiKey or chatgpt")
    if params.type == "apiKey" and params.api_key is None:
        raise RpcError("Invalid params: missing field `apiKey`", INVALID_PARAMS)
    call.server.get(SignIns).cancel_all()
    if params.type == "chatgpt":
        return await _begin_sign_in(call, load_config(call.server, None))
    await account.store_api_key(call.server.home, params.api_key or "")
    call.after_reply(partial(call.client.emit, AccountLoginCompletedNotification(success=True)))
    call.after_reply(partial(call.server.broadcast, AccountUpdatedNotification(auth_mode="apikey")))
    return LoginAccountResponse(type="apiKey")


async def cancel_login_account(
    call: Call, params: CancelLoginAccountParams
) -> CancelLoginAccountResponse:
    scope = call.server.get(SignIns).waiting.pop(params.login_id, None)
    if scope is None:
        return CancelLoginAccountResponse(status="notFound")
    call.after_reply(scope.cancel)
    return CancelLoginAccountResponse(status="canceled")


async def logout_account(call: Call, params: LogoutAccountParams) -> LogoutAccountResponse:
    call.server.get(SignIns).cancel_all()
    if not await account.sign_out(call.server.home):
        call.after_reply(partial(call.client.emit, WarningNotification(message=account.UNREVOKED)))
    in_environment = openai_credential(call.server.home, "")
    update = AccountUpdatedNotification(auth_mode="apikey" if in_environment else None)
    call.after_reply(partial(call.server.broadcast, update))
    return LogoutAccountResponse()


async def get_account_rate_limits(
    call: Call, params: GetAccountRateLimitsParams
) -> GetAccountRateLimitsResponse:
    current = (await get_account(call, GetAccountParams())).account
    plan_type = current.plan_type if isinstance(current, ChatgptAccount) else None
    return GetAccountRateLimitsResponse(rate_limits=RateLimitSnapshot(plan_type=plan_type))


async def _begin_sign_in(call: Call, config: Config) -> LoginAccountResponse:
    login_id, scope = new_id(), anyio.CancelScope()
    waiting = call.server.get(SignIns).waiting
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
                plan = await account.sign_in(call.server.home, config, show)
        except ModelError as failure:
            error = failure.message
        finally:
            waiting.pop(login_id, None)
            answered.set()
        if url:
            _announce(call, login_id, plan, error)

    waiting[login_id] = scope
    call.client.spawn(run)
    await answered.wait()
    if url is None:
        raise RpcError(error)
    return LoginAccountResponse(type="chatgpt", login_id=login_id, auth_url=url)


def _announce(call: Call, login_id: str, plan: Plan | None, error: str) -> None:
    outcome = AccountLoginCompletedNotification(
        login_id=login_id, success=plan is not None, error=None if plan else error
    )
    call.client.emit(outcome)
    if plan:
        update = AccountUpdatedNotification(auth_mode="chatgpt", plan_type=_plan_type(plan))
        call.server.broadcast(update)


def _describe(credential: ApiKey | Plan | None) -> ApiKeyAccount | ChatgptAccount | None:
    if isinstance(credential, Plan):
        return ChatgptAccount(email=credential.email, plan_type=_plan_type(credential))
    return ApiKeyAccount() if credential else None


def _plan_type(plan: Plan) -> PlanType:
    return next((name for name in get_args(PlanType) if name == plan.plan_type), "unknown")

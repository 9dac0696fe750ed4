"""The user's OpenAI account: an API key or a ChatGPT plan."""

from typing import Literal

from pydantic import Field

from protocol.base import Omittable, Wire

PlanType = Literal["free", "go", "plus", "pro", "team", "business", "enterprise", "edu", "unknown"]


class ApiKeyAccount(Wire):
    type: Literal["apiKey"] = "apiKey"


class ChatgptAccount(Wire):
    type: Literal["chatgpt"] = "chatgpt"
    email: str | None
    plan_type: PlanType


class GetAccountParams(Wire):
    refresh_token: bool | None = None


class GetAccountResponse(Wire):
    account: ApiKeyAccount | ChatgptAccount | None
    requires_openai_auth: bool


class LoginAccountParams(Wire):
    type: str  # "apiKey" or "chatgpt". Other kinds are refused by name.
    api_key: Omittable[str] = Field(default=None, repr=False)


class LoginAccountResponse(Wire):
    type: Literal["apiKey", "chatgpt"]
    login_id: Omittable[str] = None
    auth_url: Omittable[str] = None


class CancelLoginAccountParams(Wire):
    login_id: str


class CancelLoginAccountResponse(Wire):
    status: Literal["canceled", "notFound"]


class LogoutAccountParams(Wire):
    pass


class LogoutAccountResponse(Wire):
    pass


class RateLimitSnapshot(Wire):
    """No provider that we speak to reports usage windows, so there are never any."""

    plan_type: PlanType | None = None
    primary: None = None
    secondary: None = None


class GetAccountRateLimitsParams(Wire):
    pass


class GetAccountRateLimitsResponse(Wire):
    rate_limits: RateLimitSnapshot


class AccountUpdatedNotification(Wire):
    auth_mode: Literal["apikey", "chatgpt"] | None
    plan_type: PlanType | None = None


class AccountLoginCompletedNotification(Wire):
    login_id: str | None = None
    success: bool
    error: str | None = None

"""The keys that limit how the user signs in, and where a credential may be kept."""

from typing import Literal

from app_server.config.layers import ConfigError
from app_server.config.section import Section

LoginMethod = Literal["api", "chatgpt"]


class LoginKeys(Section):
    forced_login_method: LoginMethod | None = None
    forced_chatgpt_workspace_id: str | list[str] | None = None
    cli_auth_credentials_store: str = "file"
    mcp_oauth_credentials_store: str = "auto"

    def login_objections(self) -> dict[LoginMethod, str]:
        """Why each way to reach the user's OpenAI account that is ruled out must not be used."""
        objections: dict[LoginMethod, str] = {}
        if self.forced_login_method == "chatgpt":
            objections["api"] = "`forced_login_method` allows only a ChatGPT plan, and no API key."
        if self.forced_chatgpt_workspace_id:
            objections["chatgpt"] = (
                "Treadle cannot enforce `forced_chatgpt_workspace_id`, so it uses no ChatGPT plan."
            )
        if self.forced_login_method == "api":
            objections["chatgpt"] = "`forced_login_method` allows only an API key, and no plan."
        return objections

    def check_login(self, method: LoginMethod | None) -> None:
        """Before a credential is stored. With no `method`, it is another provider's key."""
        if method and (objection := self.login_objections().get(method)):
            raise ConfigError(objection)
        _check_store("cli_auth_credentials_store", self.cli_auth_credentials_store)

    def check_mcp_login(self) -> None:
        _check_store("mcp_oauth_credentials_store", self.mcp_oauth_credentials_store)


def _check_store(key: str, store: str) -> None:
    if store not in ("file", "auto"):
        raise ConfigError(
            f"Treadle keeps credentials only in a private file, which `{key}` rules out. Give the "
            f'key in a variable, or set {key} = "file" in treadle/config.toml.'
        )

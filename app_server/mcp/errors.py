"""How talking to an MCP server can fail. Each text reads on from "MCP server `NAME` "."""


class McpError(Exception):
    def __init__(self, message: str, *, stderr: str = "") -> None:
        super().__init__(message)
        self._stderr = stderr

    def for_model(self, server: str) -> str:
        return f"MCP server `{server}` {self}"

    def for_user(self, server: str) -> str:
        """With the end of the server's own log, which may hold keys that a model should not see."""
        return f"{self.for_model(server)}\n{self._stderr}".strip()


class LoginRequiredError(McpError):
    def __init__(self) -> None:
        super().__init__("needs the user to sign in")


class SessionLostError(McpError):
    """The server has forgotten us, so it did not act on the request, which may be sent again."""

    def __init__(self) -> None:
        super().__init__("does not know this session")


class HandshakeRefusedError(McpError):
    """The server speaks only the revisions of MCP that have no `initialize`, or none of ours."""


class DisconnectedError(McpError):
    """The connection ended during a request, which may or may not have taken effect."""

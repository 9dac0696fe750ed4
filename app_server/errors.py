"""The error that any layer may raise to fail one tool call."""


class ToolError(Exception):
    """A call that failed. Its text goes to the model, and should say what to do instead."""


class RefusedError(ToolError):
    """The call was not allowed, so the model must not be urged to try it again."""

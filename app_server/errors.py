"""The error that any layer may raise to fail one tool call."""


class ToolError(Exception):
    """A call that failed. Its text goes to the model, and should say what to do instead."""

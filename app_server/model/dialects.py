"""How models and providers differ, as data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Dialect:
    """The defaults suit an unknown model."""

    window: int = 128_000
    shell: Literal["exec_command", "shell"] = "shell"
    custom_tools: bool = False
    web_search: bool = False
    images: bool = True

    @property
    def lean(self) -> bool:
        """Whether the window is so small that instructions and tools must be few and short."""
        return self.window <= 32_768

    @property
    def output_limit(self) -> int:
        """The most bytes of one tool's output that the model is shown."""
        return min(40_000, self.window // 2)

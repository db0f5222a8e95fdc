"""How a long call tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, its steps done and their total. A total of 0 marks a line of news."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""

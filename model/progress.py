"""The callback through which a long job reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with what is being done, how much is done, and the total if it is known."""


def silent(activity: str, done: int, total: int | None) -> None:
    """Show nothing."""

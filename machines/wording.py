"""Phrases that messages share."""

import re
from collections.abc import Mapping

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Escapes control characters, so that a user's text cannot send commands to the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def from_to(numbers: range) -> str:
    """Such as "3 to 1,024", or "3" if that is the only number."""
    return f"{numbers[0]:,}" + f" to {numbers[-1]:,}" * (len(numbers) > 1)


def as_flags(options: Mapping[str, object]) -> str:
    """Keyword arguments that hold numbers or bytes, as they are typed in a shell."""

    def typed(value: object) -> object:
        if not isinstance(value, bytes):
            return value
        return "$'" + "".join(map("\\x{:02x}".format, value)) + "'"

    return " ".join(f"--{name.replace('_', '-')} {typed(each)}" for name, each in options.items())

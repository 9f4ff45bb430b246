"""PENCIL: when a call returns, its trace is erased from the context, and only its result stays.

before [call] thinking => result [ret]    becomes    before result
"""

from dataclasses import dataclass

from loopwire.machines.loop import Loop


@dataclass(frozen=True, kw_only=True)
class Pencil:
    """The three marker tokens, which are all that the loop knows of a language."""

    call: int
    arrow: int
    ret: int

    def reduce(self, context: list[int]) -> int:
        """Rewrite a context that ends in `ret`. Returns how many keys and values stay valid.

        Those are the prefix that the old and the new context share, but never the last token, which
        needs a pass to give the next one. Raises ValueError, and changes nothing, if a marker is
        missing or no token would be left.
        """
        backwards = context[::-1]
        after_arrow = backwards.index(self.arrow)
        start = len(context) - 1 - backwards.index(self.call, after_arrow)
        result = context[len(context) - after_arrow : -1]
        if not start + len(result):
            raise ValueError("the context would be empty")
        shared = 0
        while shared < len(result) and result[shared] == context[start + shared]:
            shared += 1
        context[start:] = result
        return min(start + shared, len(context) - 1)


@dataclass(frozen=True, kw_only=True)
class PencilLoop(Loop):
    """The append loop with PENCIL's reduction after each `ret`, and with no sampling.

    Appending `stop` halts it. A `ret` that cannot be reduced stays, and sets `malformed`.
    """

    protocol = 4
    holds = "context"
    caches = True
    flags = ("full", "malformed")

    pencil: Pencil
    stop: int

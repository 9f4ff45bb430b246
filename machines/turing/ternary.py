"""Any machine as one over three symbols. A larger alphabet takes several cells for each symbol."""

from dataclasses import dataclass
from typing import NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.turing.program import Rule, TuringProgram
from loopwire.machines.turing.tokens import SYMBOLS, Move

MAX_STATES = 1024
"""Of the machine over three symbols, not counting states that have no rule."""
MAX_DIGITS = 5
MAX_SYMBOLS = SYMBOLS**MAX_DIGITS


class Jump(NamedTuple):
    write: int
    move: Move
    target: int


Row = tuple[Jump | None, ...]
"""A state's rule for each of the three symbols."""


class Origin(NamedTuple):
    """The state that is reading, and how many cells of the symbol lie to the left of the head."""

    state: str
    offset: int


@dataclass(frozen=True, kw_only=True)
class Ternary:
    """State 0 is the start. `origins` has the user's state wherever a step or a run can end."""

    rows: list[Row]
    origins: dict[int, Origin]
    alphabet: list[str]
    digits: int
    """How many cells a symbol takes: its index in base 3, the highest digit first."""


def digits_of(index: int, count: int) -> tuple[int, ...]:
    return tuple(index // SYMBOLS**place % SYMBOLS for place in reversed(range(count)))


def _reachable(program: TuringProgram, alphabet: list[str]) -> dict[str, int]:
    """The states that rules lead to from the start, numbered as they are met."""
    order, numbers = [program.start], {program.start: 0}
    for state in order:
        for symbol in alphabet:
            rule = program.rules.get((state, symbol))
            if rule and rule.next not in numbers:
                numbers[rule.next] = len(order)
                order.append(rule.next)
    return numbers


class _Encoder:
    """A step reads a symbol's cells rightwards, rewrites those that change, and walks on.

    The states that do so are shared wherever their rules are the same.
    """

    def __init__(self, program: TuringProgram, alphabet: list[str], digits: int) -> None:
        self.program, self.digits = program, digits
        self.codes = {symbol: digits_of(index, digits) for index, symbol in enumerate(alphabet)}
        self.symbols = {code: symbol for symbol, code in self.codes.items()}
        self.prefixes = {code[:length] for code in self.symbols for length in range(digits + 1)}
        self.numbers = _reachable(program, alphabet)
        self.origins = {number: Origin(state, 0) for state, number in self.numbers.items()}
        self.rows: list[Row] = [()] * len(self.numbers)
        self.shared: dict[tuple[Row, Origin | None], int] = {}
        for state, number in self.numbers.items():
            self.rows[number] = self._reading(state, ())

    def _state(self, row: Row, origin: Origin | None = None) -> int:
        number = self.shared.setdefault((row, origin), len(self.rows))
        if number == len(self.rows):
            self.rows.append(row)
            if origin:
                self.origins[number] = origin
        return number

    def _walk(self, move: Move, cells: int, target: int) -> int:
        """A state that passes over that many cells, and ends in `target`."""
        for _ in range(cells):
            target = self._state(tuple(Jump(digit, move, target) for digit in range(SYMBOLS)))
        return target

    def _executing(self, rule: Rule, old: tuple[int, ...]) -> Jump:
        """What to do on the last cell of the symbol `old`."""
        new, last = self.codes[rule.write], self.digits - 1
        first = next((place for place in range(last) if old[place] != new[place]), last)
        distance = rule.move.offset * self.digits - first
        move = Move.RIGHT if distance > 0 else Move.LEFT if distance else Move.STAY
        jump = Jump(new[first], move, self._walk(move, abs(distance) - 1, self.numbers[rule.next]))
        for digit in new[first + 1 :]:
            jump = Jump(digit, Move.LEFT, self._state((jump,) * SYMBOLS))
        return jump

    def _case(self, state: str, read: tuple[int, ...]) -> Jump | None:
        if read in self.symbols:
            rule = self.program.rules.get((state, self.symbols[read]))
            return rule and self._executing(rule, read)
        if read not in self.prefixes or not any(row := self._reading(state, read)):
            return None
        halts = any(not jump and (*read, digit) in self.prefixes for digit, jump in enumerate(row))
        origin = Origin(state, len(read)) if halts else None
        return Jump(read[-1], Move.RIGHT, self._state(row, origin))

    def _reading(self, state: str, read: tuple[int, ...]) -> Row:
        return tuple(self._case(state, (*read, digit)) for digit in range(SYMBOLS))


def to_ternary(program: TuringProgram) -> Ternary:
    """Leaves out states that no rule leads to. Refuses a machine past the limits."""
    alphabet = program.alphabet
    if len(alphabet) > MAX_SYMBOLS:
        raise LoopwireError(f"it has {len(alphabet):,} symbols; the limit is {MAX_SYMBOLS}")
    digits = next(count for count in range(1, MAX_DIGITS + 1) if SYMBOLS**count >= len(alphabet))
    encoder = _Encoder(program, alphabet, digits)
    if (count := sum(map(any, encoder.rows))) > MAX_STATES:
        written = f", once its {len(alphabet)} symbols are written in three" if digits > 1 else ""
        raise LoopwireError(f"it needs {count:,} states{written}; the limit is {MAX_STATES:,}")
    return Ternary(rows=encoder.rows, origins=encoder.origins, alphabet=alphabet, digits=digits)

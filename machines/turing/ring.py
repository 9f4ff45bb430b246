"""A machine and its tape as the universal machine's queue, and back.

The queue is `BOUNDARY program WALL tape BOUNDARY`. Each state is a block of the program: an entry
for each action that leads into the state, then a jump or a wall for each symbol. `tokens.Kind`
explains these cells.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from loopwire.machines.errors import LoopwireError
from loopwire.machines.loop import Tokens
from loopwire.machines.turing.layout import arrange
from loopwire.machines.turing.program import Configuration, TuringProgram
from loopwire.machines.turing.ternary import Ternary, digits_of, to_ternary
from loopwire.machines.turing.tokens import (
    ACTIONS,
    ENTRIES_PER_POST,
    HOP,
    KIND_MASK,
    MARK,
    SYMBOLS,
    VALUE_MASK,
    Kind,
    Move,
    action,
    cell,
    reading,
)

MAX_TAPE_CELLS = 1 << 19
PROFILED_STEPS = 1000


def jump_cells(passed: int, target: int, posts: list[int]) -> list[int]:
    """The cells that lead to entry number `target`, from a place that follows `passed` entries.

    `posts` holds how many entries precede each post.
    """
    if 0 < passed - target <= ENTRIES_PER_POST:
        return [cell(Kind.NEAR, passed - target - 1)]
    post, behind = bisect_left(posts, target + 1), bisect_right(posts, passed)
    kind = Kind.FAR_RIGHT if post >= behind else Kind.FAR_LEFT
    hops, count = divmod(post - behind if post >= behind else behind - 1 - post, HOP + 1)
    near = cell(Kind.NEAR, posts[post] - target - 1)
    return [cell(kind, count), *[cell(Kind.FAR_RIGHT, HOP)] * hops, near]


def _assemble(machine: Ternary, order: list[int]) -> tuple[list[int], dict[int, int]]:
    """The cells up to the tape, and the state that the entry at each place belongs to."""
    actions: list[set[int]] = [set() for _ in machine.rows]
    for jump in (jump for row in machine.rows for jump in row if jump):
        actions[jump.target].add(action(jump.write, jump.move))
    # The first mark needs an entry, even if no rule leads there.
    actions[0] = actions[0] or {action(0, Move.STAY)}
    entries = [(state, code) for state in order for code in sorted(actions[state])]
    numbers = {entry: number for number, entry in enumerate(entries)}
    posts = list(range(len(entries), 0, -ENTRIES_PER_POST))[::-1]

    cells, owners = [cell(Kind.BOUNDARY)], {}
    for state in order:
        for code in sorted(actions[state]):
            owners[len(cells)] = state
            cells.append(cell(Kind.ENTRY, code))
            if (len(entries) - len(owners)) % ENTRIES_PER_POST == 0:
                cells.append(cell(Kind.POST))
        row = machine.rows[state]
        for rule in row[: len(machine.alphabet)]:
            target = rule and numbers[rule.target, action(rule.write, rule.move)]
            cells += [cell(Kind.WALL)] if target is None else jump_cells(len(owners), target, posts)
    return [*cells, cell(Kind.WALL)], owners


def possible_pairs() -> Iterator[tuple[int, int]]:
    """Each two cells that can be neighbours in a compiled ring, of any machine and tape."""
    # Longer jumps only repeat the hop, so these distances give every pair.
    posts = list(range(0, 3 * (HOP + 1) * ENTRIES_PER_POST, ENTRIES_PER_POST))
    boundary, post, wall = (cell(kind) for kind in (Kind.BOUNDARY, Kind.POST, Kind.WALL))
    ends = posts[1], posts[-1] - 1
    rules = [[wall], *(jump_cells(end, n, posts) for end in ends for n in range(posts[-1]))]
    starts, finishes = {rule[0] for rule in rules}, {rule[-1] for rule in rules}
    entries = {cell(Kind.ENTRY, code) | mark for code in ACTIONS for mark in (0, MARK)}
    tape = {cell(Kind.TAPE, symbol) | mark for symbol in range(SYMBOLS) for mark in (0, MARK)}
    yield from (pair for rule in rules for pair in pairwise(rule))
    yield from product({boundary}, entries)
    yield from product(entries, {post})
    yield from product({post} | entries | finishes, entries | starts)
    yield from product({wall} | tape, tape)
    yield from product(tape, {boundary})


@dataclass(frozen=True, kw_only=True, eq=False)
class Ring:
    """`queue` is the start of a run. The program's cells never move."""

    queue: Tokens
    machine: Ternary
    owners: dict[int, int]
    tape_start: int

    @property
    def step_entries(self) -> Tokens:
        """Per place of the program, 1 if the action of the entry there ends a user's step."""
        origins, flags = self.machine.origins, np.zeros(self.tape_start, np.int64)
        for place, state in self.owners.items():
            flags[place] = state in origins and not origins[state].offset
        return flags

    def decode(self, queue: Tokens) -> Configuration:
        """For the queue at the end of a step, or after a halt."""
        if queue[0] == cell(Kind.BOUNDARY):
            cells = queue[:-1]
            place = int((cells & (KIND_MASK | MARK) == cell(Kind.ENTRY) | MARK).argmax())
        else:
            # The queue stands at the wall that halted, which is in the state's block.
            turn = int((queue[1:] == cell(Kind.BOUNDARY)).argmax())
            cells, place = np.roll(queue[1:], -turn), len(queue) - 1 - turn
        machine, tape = self.machine, cells[self.tape_start :]
        state, offset = machine.origins[self.owners[max(p for p in self.owners if p <= place)]]
        start = int((tape & MARK).argmax()) - offset
        lead = -start % machine.digits
        digits = np.pad(tape & VALUE_MASK, (lead, -(lead + len(tape)) % machine.digits))
        indices = digits.reshape(-1, machine.digits) @ SYMBOLS ** np.arange(machine.digits)[::-1]
        text = "".join(np.array(machine.alphabet, object)[indices])
        head = (start + lead) // machine.digits
        return Configuration.trimmed(state, text, head, machine.alphabet[0])


def compile_ring(program: TuringProgram, *, profiled_steps: int = PROFILED_STEPS) -> Ring:
    """The first `profiled_steps` steps show which states should stand near the tape."""
    machine = to_ternary(program)
    symbols = program.tape.ljust(program.head + 1, program.blank)
    if (length := len(symbols) * machine.digits) > MAX_TAPE_CELLS:
        raise LoopwireError(f"its input takes {length:,} cells; the limit is {MAX_TAPE_CELLS:,}")
    codes = {symbol: digits_of(n, machine.digits) for n, symbol in enumerate(machine.alphabet)}
    tape = [digit for symbol in symbols for digit in codes[symbol]]
    head = program.head * machine.digits
    cells, owners = _assemble(machine, arrange(machine.rows, tape, head, profiled_steps)[::-1])
    tape[head] = reading(tape[head])
    cells[next(place for place, state in owners.items() if not state)] |= MARK
    queue = np.array([*cells, *tape, cell(Kind.BOUNDARY)])
    return Ring(queue=queue, machine=machine, owners=owners, tape_start=len(cells))

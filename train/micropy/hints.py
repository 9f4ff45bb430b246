"""What the interpreter tells MicroPy's heads in training. None of it is there at inference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from loopwire.machines.loop import Tokens
from loopwire.machines.micropy import tokens as t
from loopwire.machines.pencil.machine import Pack

WINDOWS = np.tile([2, 1, 3], (t.VOCABULARY >> t.KIND_SHIFT, 1))
WINDOWS[[t.NODE, t.TAIL, t.VALUE]] = 1, 2, 3
WINDOWS[t.SLOT] = 1, 2, 4
WINDOWS[t.CLOSE] = 2, 1, 4
"""How many tokens back each head of the first layer looks, by the kind of the current token. The
first head finds the key that the token belongs to."""

MASKED = -1e4
"""Added to the score of a row that is not in the context."""

_TOKEN_BITS, _NUMERAL_BITS = 16, 6
_CODE_SIZE = 4.0
"""A *code* is the bits of a token, which a query or key is taught to hold as plus or minus this.
A key with one wrong bit then scores less by twice its square."""


class Coded(NamedTuple):
    """Regression targets, of 1 or -1, for the first columns of the queries or keys of some
    `rows`."""

    rows: Tensor
    codes: Tensor

    def loss(self, vectors: Tensor) -> Tensor:
        columns = vectors[:, : self.codes.shape[1]].index_select(0, self.rows)
        return (columns / _CODE_SIZE - self.codes).square().sum() / max(1, len(self.rows))


class LookUp(NamedTuple):
    """The targets of one attention head, for each row that predicts a token.

    `reads` is the row to attend to, counted through the whole batch; `reads_by_pack` counts within
    each pack. `finds` is false where nothing matches, and the head should attend to START.
    """

    reads: Tensor
    reads_by_pack: list[Tensor]
    finds: Tensor
    queries: Coded
    keys: Coded


class MicroPyLesson(NamedTuple):
    """A batch of packs, joined end to end. `asked` lists the rows that predict a token, and `masks`
    has each pack's attention mask, as `[asked, rows]`."""

    tokens: Tensor
    windows: Tensor
    asked: Tensor
    answers: Tensor
    masks: list[Tensor]
    look_ups: tuple[LookUp, LookUp]


def _signs(numbers: Tokens, bits: int) -> Tokens:
    return (numbers[:, None] >> np.arange(bits) & 1) * 2 - 1


def _windows(pack: Pack) -> Tokens:
    earlier = [np.arange(len(pack.tokens))]
    for _ in range(WINDOWS.max()):
        earlier.append(pack.parents[earlier[-1]])
    return np.take_along_axis(np.stack(earlier, 1), WINDOWS[pack.tokens >> t.KIND_SHIFT], 1)


def _mask(pack: Pack) -> np.typing.NDArray[np.float32]:
    """The attention mask. The START tokens are all alike, so only the first is left visible."""
    visible = pack.visible(pack.asked)
    visible[:, 1:] &= pack.tokens[1:] != t.START
    return ~visible * np.float32(MASKED)


def lesson(packs: Sequence[Pack], device: torch.device) -> MicroPyLesson:
    starts = np.cumsum([0, *(len(pack.tokens) for pack in packs[:-1])])

    def tensor(array: np.typing.NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(device)

    def rows(by_pack: Sequence[Tokens]) -> Tokens:
        return np.concatenate([part + at for part, at in zip(by_pack, starts, strict=True)])

    def coded(chosen: Tokens, *codes: Tokens) -> Coded:
        return Coded(tensor(chosen), tensor(np.hstack(codes).astype(np.float32)))

    def look_up(by_pack: Sequence[Tokens], queries: Coded, keys: Coded) -> LookUp:
        reads, within = rows(by_pack), [tensor(part) for part in by_pack]
        return LookUp(tensor(reads), within, tensor(tokens[reads] != t.START), queries, keys)

    tokens = np.concatenate([pack.tokens for pack in packs])
    windows = rows([_windows(pack) for pack in packs])
    keys = tokens[windows[:, 0]]

    # A frame is found by its depth, unless there is an arrow, which must outscore every frame.
    reads = [pack.frame_reads for pack in packs]
    frames = rows(reads)
    (seeking,) = np.nonzero(tokens[frames] != t.ARROW)
    depths = _signs(keys[frames[seeking]], _NUMERAL_BITS)
    first = look_up(reads, coded(seeking, depths), coded(frames[seeking], depths))

    # An entry is found by its whole key, or a write by its numeral.
    reads = [pack.entry_reads for pack in packs]
    entries, sought = rows(reads), np.concatenate([pack.sought for pack in packs])
    (seeking,) = np.nonzero(sought)
    wanted, found = sought[seeking], entries[tokens[entries] != t.START]
    by_key = wanted[:, None] >> _NUMERAL_BITS > 0
    queries = _signs(wanted, _TOKEN_BITS) * by_key, _signs(wanted, _NUMERAL_BITS) * ~by_key
    offered = _signs(keys[found], _TOKEN_BITS), _signs(tokens[found], _NUMERAL_BITS)
    second = look_up(reads, coded(seeking, *queries), coded(found, *offered))
    return MicroPyLesson(
        tokens=tensor(tokens),
        windows=tensor(windows),
        asked=tensor(rows([pack.asked for pack in packs])),
        answers=tensor(np.concatenate([pack.answers for pack in packs])),
        masks=[tensor(_mask(pack)) for pack in packs],
        look_ups=(first, second),
    )


def gap_loss(scores: Tensor, wanted: Tensor, gap: float) -> Tensor:
    """For each row, the cross-entropy of attention after lowering the correct key's score by
    `gap`."""
    held_back = torch.full_like(scores[:, :1], -gap)
    return F.cross_entropy(
        scores.scatter_add_(1, wanted[:, None], held_back), wanted, reduction="none"
    )


def lead_loss(look_up: LookUp, queries: Tensor, keys: Tensor) -> Tensor:
    """A loss that puts START's score half-way between an exact match and a key with one wrong bit,
    so that START wins only when nothing matches."""
    leads = (queries * (keys.index_select(0, look_up.reads) - keys[0])).sum(1)
    return (look_up.finds * (leads / _CODE_SIZE**2 - 1)).square().mean()

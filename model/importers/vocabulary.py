"""Converts a tokenizer's file to the JSON of the `tokenizers` library, which model files store."""

import json
import re
import struct
from base64 import b64encode
from pathlib import Path
from typing import Any, NamedTuple

from loopwire.machines.errors import LoopwireError
from loopwire.machines.source import require_size, within
from loopwire.machines.text.tokenizer import INSTALL, Tokenizer
from loopwire.model.importers.llama2c import DELIMITER

_MAX_BYTES = 64 << 20
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
"""SentencePiece's mark for a space."""
_PIECE = struct.Struct("<fI")
_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
_LLAMA_SPECIALS = 3
_KINDS = "a tokenizer.json, a SentencePiece model or llama2.c's tokenizer.bin"


class Vocabulary(NamedTuple):
    """The tokenizer's JSON, and the tokens that start and end a text, as far as they are known."""

    tokenizer: str | None = None
    start: int | None = None
    end: int | None = None


class _Piece(NamedTuple):
    text: str
    score: float
    plain: bool
    """Whether it is ordinary text, and neither a special token nor a fallback byte."""


def _replace(pattern: dict[str, str], content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": pattern, "content": content}


def _byte_pairs(pieces: list[_Piece], unknown: int) -> dict[str, Any]:
    """A BPE model with a list of merges. SentencePiece stores no such list: it merges the two
    neighbours whose joined piece has the highest score, so the list follows from the scores."""
    plain = {piece.text for piece in pieces if piece.plain}
    merges = [
        [text[:cut], text[cut:]]
        for text, _, _ in sorted(pieces, key=lambda piece: -piece.score)
        for cut in range(1, len(text))
        if {text, text[:cut], text[cut:]} <= plain
    ]
    ids = {piece.text: index for index, piece in enumerate(pieces)}
    unknowns = {"unk_token": pieces[unknown].text, "fuse_unk": True}
    return {"type": "BPE", "vocab": ids, "merges": merges, **unknowns}


def _definition(
    pieces: list[_Piece],
    model: dict[str, Any],
    start: int | None,
    cleaners: list[dict[str, Any]],
    *,
    leading_space: bool,
) -> str:
    normalizers = [*cleaners, _replace({"String": " "}, _SPACE)]
    decoders = [_replace({"String": _SPACE}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if leading_space:
        normalizers.append({"type": "Prepend", "prepend": _SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    definition = {
        "model": model | {"byte_fallback": any(_BYTE_PIECE.match(each.text) for each in pieces)},
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }
    if start is not None:
        parts = [{"SpecialToken": {"id": "start", "type_id": 0}}]
        parts.append({"Sequence": {"id": "A", "type_id": 0}})
        special = {"id": "start", "ids": [start], "tokens": [pieces[start].text]}
        template = {"single": parts, "pair": parts, "special_tokens": {"start": special}}
        definition["post_processor"] = {"type": "TemplateProcessing", **template}
    return json.dumps(definition)


def _llama2c(data: bytes) -> Vocabulary:
    """Read llama2.c's `tokenizer.bin`. It holds the length of the longest piece, and then each
    piece's score, length and UTF-8 bytes."""
    pieces, place = list[_Piece](), 4
    while place < len(data):
        try:
            score, length = _PIECE.unpack_from(data, place)
            (raw,) = struct.unpack_from(f"{length}s", data, place + _PIECE.size)
            text = raw.decode().replace(" ", _SPACE)
        except (struct.error, UnicodeDecodeError):
            raise LoopwireError(f"it is not {_KINDS}, or it is cut short") from None
        plain = len(pieces) >= _LLAMA_SPECIALS and not _BYTE_PIECE.fullmatch(text)
        pieces.append(_Piece(text, score, plain))
        place += _PIECE.size + length
    if len(pieces) <= _LLAMA_SPECIALS:
        raise LoopwireError(f"it is not {_KINDS}")
    definition = _definition(pieces, _byte_pairs(pieces, 0), DELIMITER, [], leading_space=True)
    return Vocabulary(definition, DELIMITER, DELIMITER)


def _sentencepiece(data: bytes) -> Vocabulary:
    try:
        from sentencepiece import sentencepiece_model_pb2 as schema
    except ImportError as error:
        raise LoopwireError(f"reading a SentencePiece model needs {INSTALL}") from error
    try:
        proto = schema.ModelProto.FromString(data)  # type: ignore[attr-defined]
    except Exception as error:  # Protobuf's own error, or one from decoding a piece.
        raise LoopwireError(f"it is not {_KINDS}, or it is cut short") from error
    trainer, rules = proto.trainer_spec, proto.normalizer_spec
    pieces = [_Piece(each.piece, each.score, each.type == each.NORMAL) for each in proto.pieces]
    start, end, unknown = (
        token if 0 <= token < len(pieces) else None
        for token in (trainer.bos_id, trainer.eos_id, trainer.unk_id)
    )
    if unknown is None or trainer.model_type not in (trainer.BPE, trainer.UNIGRAM):
        raise LoopwireError("it is no whole SentencePiece model of type bpe or unigram")
    if any(each.type == each.USER_DEFINED for each in proto.pieces):
        raise LoopwireError("it has user-defined symbols; give the model's tokenizer.json instead")
    scored = [[text, score] for text, score, _ in pieces]
    unigram = {"type": "Unigram", "unk_id": unknown, "vocab": scored}
    model = _byte_pairs(pieces, unknown) if trainer.model_type == trainer.BPE else unigram
    cleaners: list[dict[str, Any]] = []
    if table := rules.precompiled_charsmap:
        cleaners.append({"type": "Precompiled", "precompiled_charsmap": b64encode(table).decode()})
    if rules.remove_extra_whitespaces:
        cleaners.append(_replace({"Regex": r"\A +| +\z|(?<= ) +"}, ""))
    definition = _definition(pieces, model, start, cleaners, leading_space=rules.add_dummy_prefix)
    return Vocabulary(definition, start, end)


def _parse(data: bytes) -> Vocabulary:
    # llama2.c's file starts with a small 32-bit length, whose two high bytes are zero.
    if data[2:4] == b"\0\0":
        return _llama2c(data)
    text = data.decode("utf-8-sig", "replace")
    return Vocabulary(text) if text.lstrip().startswith("{") else _sentencepiece(data)


def read_vocabulary(path: Path, size: int) -> Vocabulary:
    """Read a tokenizer, whose format is recognized by content, for a model of `size` tokens."""
    with within(path):
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise LoopwireError(f"cannot read the file: {error.strerror}") from None
        require_size(len(data), _MAX_BYTES, "tokenizer")
        vocabulary = _parse(data)
        # A model's vocabulary may be padded, but not to twice its size.
        if not size / 2 < (count := Tokenizer(vocabulary.tokenizer).size) <= size:
            raise LoopwireError(f"it has {count:,} tokens, and the model has {size:,}")
        return vocabulary

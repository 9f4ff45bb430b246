"""A folder as Hugging Face's `save_pretrained` writes it. No code in it is run."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from loopwire.machines.errors import LoopwireError
from loopwire.machines.text.tokenizer import INSTALL
from loopwire.model.importers.checkpoint import require_parameter_count
from loopwire.model.importers.vocabulary import Vocabulary

_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model")
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Pretrained(NamedTuple):
    module: nn.Module
    context: int | None
    vocabulary: Vocabulary


def read_folder(folder: Path) -> Pretrained:
    if not (folder / "config.json").is_file():
        raise LoopwireError(f"{folder}: it is a folder, and has no config.json")
    try:
        import transformers
    except ImportError as error:
        raise LoopwireError(f"{folder}: reading a Hugging Face folder needs {INSTALL}") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return _read(transformers, folder)
    except Exception as error:  # Damaged files surface as almost any exception.
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise LoopwireError(f"{folder}: {cause}") from error


def _read(transformers: Any, folder: Path) -> Pretrained:
    config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
    config.use_cache = False
    with torch.device("meta"):
        empty = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    require_parameter_count(empty.num_parameters())
    module, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        weights_only=True,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **_LOCAL,
    )
    for names, problem in (
        (found["missing_keys"], "is missing"),
        (found["unexpected_keys"], "has no place in the architecture of config.json"),
        ([each[0] for each in found["mismatched_keys"]], "has another shape in config.json"),
    ):
        if names:
            raise LoopwireError(f"tensor {min(names)} {problem}")
    tokenizer = None
    if any((folder / name).is_file() for name in _TOKENIZER_FILES):
        loaded = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
        tokenizer = loaded.backend_tokenizer.to_str()
    ends = (_token(config, name) for name in ("bos_token_id", "eos_token_id"))
    longest = getattr(config, "max_position_embeddings", None)
    return Pretrained(module, longest, Vocabulary(tokenizer, *ends))


def _token(config: Any, name: str) -> int | None:
    """The first token id under this name in the config that lies within the vocabulary. A small
    model's config may still have the default id of a large one."""
    given = getattr(config, name, None)
    tokens = given if isinstance(given, list) else [given]
    return next((each for each in tokens if each in range(config.vocab_size)), None)

"""Finds and reads a tokenizer, wherever and however it was saved."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import tokenizers

from flaxtok import artifacts
from flaxtok.console import quiet_libraries, warn
from flaxtok.errors import UserError, expanded_path, missing_file
from flaxtok.tokenizer.hub_name import HubName
from flaxtok.tokenizer.pipeline import (
    Pipeline,
    Roles,
    as_backend,
    as_pipeline,
    drops_unknown_text,
    entry_names,
    unknown_entry,
    with_merges_as_pairs,
)
from flaxtok.tokenizer.sentencepiece_model import read_model_file

GENERIC_CLASS = "PreTrainedTokenizerFast"
MERGES_WERE_PAIRS = "flaxtok_merges_were_pairs"
"""Set in tokenizer_config.json, so that a tokenizer reads back with the fingerprint it had."""
_USUAL_NAMES = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]", "<cls>", "<s>"),
    "sep": ("[SEP]", "<sep>", "</s>"),
    "mask": ("[MASK]", "<mask>"),
}
_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
# The AraBERTs whose cards say that they were trained on Farasa's segments.
_PRE_SEGMENTED = ("bert-base-arabert", "bert-base-arabertv2", "bert-large-arabertv2")
_FARASA_CLITIC = re.compile(r"\+[\u0621-\u064a]+|[\u0621-\u064a]+\+")


def read_pipeline(source: str | Path) -> tuple[Pipeline, Roles]:
    path = expanded_path(source)
    if path.is_dir():
        pipeline, roles = _from_folder(_tokenizer_folder(path))
    elif path.is_file():
        pipeline, roles = _from_file(path)
    elif HubName.parse(source) and path.suffix not in (".model", ".json", ".txt"):
        pipeline, roles = _through_transformers(str(source))
    else:
        raise missing_file(path)
    vocabulary = entry_names(pipeline)
    usual = {
        role: name
        for role, names in _USUAL_NAMES.items()
        for name in reversed(names)
        if name in vocabulary
    }
    if unknown := unknown_entry(pipeline):
        usual["unk"] = unknown
    if drops_unknown_text(pipeline):
        _warn_once(
            f"{source} has no unknown token, so it drops each character that it has no entry for. "
            "Its token counts and unknown rate leave those out."
        )
    return pipeline, usual | roles


def holds_model(source: str | Path) -> bool:
    """Whether there are weights beside the tokenizer. A hub name is taken to be a model."""
    path = expanded_path(source)
    weights = ("checkpoints", "*.safetensors", "model/*.safetensors", "pytorch_model*.bin")
    return not path.exists() or any(any(path.glob(pattern)) for pattern in weights)


def _tokenizer_folder(folder: Path) -> Path:
    manifest = artifacts.peek(folder)
    if manifest and manifest.recipe.kind == "tokenizer":
        artifacts.read(folder, "tokenizer")
    for candidate in (folder, folder / "tokenizer", folder / "model"):
        if any(any(candidate.glob(pattern)) for pattern in _FILES):
            return candidate
    models = sorted(path.parent for path in folder.glob("models/*/tokenizer.json"))
    remedy = f"Name one of its models, such as {models[0]}." if models else "Check the path."
    raise UserError(f"{folder} holds no tokenizer (none of {', '.join(_FILES)}). {remedy}")


def _from_folder(folder: Path) -> tuple[Pipeline, Roles]:
    config_path = folder / "tokenizer_config.json"
    config = read_json(config_path) if config_path.is_file() else {}
    is_generic = config.get("tokenizer_class") in (GENERIC_CLASS, "TokenizersBackend")
    if is_generic and (folder / "tokenizer.json").is_file():
        tokens = {role: config.get(f"{role}_token") for role in _USUAL_NAMES}
        roles = {role: _content(token) for role, token in tokens.items() if token}
        pipeline = _read_tokenizer_json(folder / "tokenizer.json")
        if config.get(MERGES_WERE_PAIRS):
            pipeline = with_merges_as_pairs(pipeline)
        # transformers adds any token that only the config lists.
        if _listed_tokens(config) <= {token["content"] for token in pipeline["added_tokens"]}:
            _warn_of_other_splitting(str(folder), config)
            return pipeline, roles
    if config or (folder / "config.json").is_file():
        return _through_transformers(str(folder))
    return _from_file(next(path for name in _FILES for path in sorted(folder.glob(name))))


def _listed_tokens(config: dict[str, Any]) -> set[str]:
    tokens: list[Any] = []
    for key in ("additional_special_tokens", "extra_special_tokens", "added_tokens_decoder"):
        listed = config.get(key) or []
        tokens += listed.values() if isinstance(listed, dict) else listed
    return set(map(_content, tokens))


def _content(token: str | dict[str, Any]) -> str:
    return token["content"] if isinstance(token, dict) else str(token)


def _warn_of_other_splitting(name: str, config: dict[str, Any]) -> None:
    """A model of segmented text is known by its name or by clitics that must not be split."""
    unsplit = list(map(str, config.get("never_split") or []))
    if any(map(_FARASA_CLITIC.fullmatch, unsplit)) or Path(name).name in _PRE_SEGMENTED:
        _warn_once(
            f"{name} expects text that Farasa has segmented, as in 'ال+ كتاب'. flaxtok neither "
            "segments text nor honours `never_split`, so its scores will understate it. "
            "aubmindlab/bert-base-arabertv02 was trained on raw text."
        )
    elif split := sorted(set(unsplit) - _listed_tokens(config)):
        _warn_once(
            f"{name} lists tokens such as '{split[0]}' under `never_split`, which is not applied: "
            "they are split like any other text. To keep them whole, list them under "
            "`additional_special_tokens`."
        )


@functools.cache
def _warn_once(message: str) -> None:
    """A run loads each tokenizer many times."""
    warn(message)


def _from_file(path: Path) -> tuple[Pipeline, Roles]:
    if path.suffix == ".model":
        return read_model_file(path)
    if (path.parent / "tokenizer_config.json").is_file() and path.name in _FILES:
        return _from_folder(path.parent)
    if path.suffix == ".json":
        return _read_tokenizer_json(path), {}
    if path.name.endswith("vocab.txt"):
        return _from_bare_vocabulary(path), {}
    raise UserError(
        f"{path} is not a tokenizer. Give a tokenizer's folder, a hub name, a tokenizer.json, "
        "a vocab.txt or a SentencePiece .model file."
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is damaged: it is not JSON ({error}). Save it again.") from None
    if not isinstance(value, dict):
        raise UserError(f"{path} is damaged: it is not a JSON object. Save it again.")
    return value


def _read_tokenizer_json(path: Path) -> Pipeline:
    pipeline = read_json(path)
    try:
        parsed = as_pipeline(as_backend(pipeline))
    except Exception as error:  # The library raises nothing more specific.
        raise UserError(f"{path} is not a tokenizer.json: {error}.") from None
    # Old files leave the model's type out. Others keep their scores exactly as written.
    return parsed | {"model": pipeline["model"]} if "type" in pipeline["model"] else parsed


def _from_bare_vocabulary(path: Path) -> Pipeline:
    """BERT's pipeline. With no config to say so, it is uncased if all its entries are."""
    try:
        entries = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    if "[UNK]" not in entries:
        raise UserError(f"{path} is not a WordPiece vocabulary: no line of it is [UNK].")
    vocabulary = {entry: token_id for token_id, entry in enumerate(entries)}
    text = "".join(entry for entry in entries if not re.fullmatch(r"\[.+\]", entry))
    uncase = tokenizers.normalizers.BertNormalizer(False, False, lowercase=True)
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer(
        lowercase=uncase.normalize_str(text) == text
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.decoder = tokenizers.decoders.WordPiece()
    return as_pipeline(backend)


def _through_transformers(name: str) -> tuple[Pipeline, Roles]:
    with quiet_libraries():
        import transformers

    place, revision = HubName.parse(name) or (name, None)
    try:
        with quiet_libraries():
            loaded = transformers.AutoTokenizer.from_pretrained(
                place, revision=revision, trust_remote_code=False
            )
    except Exception as error:  # Each tokenizer class fails in its own way.
        cause = str(error).strip().split("\n")[0].rstrip(".")
        if Path(name).is_dir():
            raise UserError(f"{name}: its tokenizer cannot be read: {cause}.") from None
        raise UserError(
            f"{missing_file(name)} Nor could a tokenizer of that name be fetched from the "
            "Hugging Face hub: check the spelling, the network and your access."
        ) from None
    if not hasattr(loaded, "backend_tokenizer") or len(loaded) <= len(loaded.all_special_ids):
        raise UserError(f"{name} has no vocabulary that the tokenizers library can run.")
    _warn_of_other_splitting(place, loaded.init_kwargs)
    tokens = {role: getattr(loaded, f"{role}_token") for role in _USUAL_NAMES}
    return as_pipeline(loaded.backend_tokenizer), {r: str(t) for r, t in tokens.items() if t}

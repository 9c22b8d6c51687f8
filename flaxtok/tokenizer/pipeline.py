"""A `tokenizers` pipeline as the JSON of its tokenizer.json, and what can be read off it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import tokenizers

from flaxtok.errors import UserError
from flaxtok.tokenizer.boundaries import SPACE_BYTE, SPACE_MARK, SPECIAL_TOKENS, literal_guard
from flaxtok.tokenizer.normalization import PATTERNS_BLIND_PAST_SPACES

Pipeline = dict[str, Any]
Roles = dict[str, str]
"""The token that serves as each of pad, unk, cls, sep and mask."""

_CHILDREN = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "decoder": "decoders",
}
_NORMALIZERS_BLIND_PAST_SPACES = {
    "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer",
}  # fmt: skip
_SPLITTERS_THAT_DROP_SPACES = {"WhitespaceSplit", "Whitespace", "BertPreTokenizer"}
# GPT-NeoX's vocabulary leaves these out. No UTF-8 text has them.
_BYTES_NOT_IN_UTF8 = set(map(chr, [0xC0, 0xC1, *range(0xF5, 0x100)]))


def as_pipeline(backend: tokenizers.Tokenizer) -> Pipeline:
    return json.loads(backend.to_str())


def as_backend(pipeline: Pipeline) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_str(json.dumps(pipeline))
    backend.encode_special_tokens = True
    return backend


def encodings_of(backend: tokenizers.Tokenizer, texts: list[str]) -> list[tokenizers.Encoding]:
    """Without [CLS] and [SEP]."""
    try:
        return backend.encode_batch(texts, add_special_tokens=False)
    except Exception as error:  # The library raises nothing more specific.
        if "unk" not in str(error).lower():
            raise
        raise UserError(
            f"A tokenizer met text that it cannot spell, and has no unknown token ({error}). "
            "Train it again with an `unk_token` that is among its trainer's special tokens."
        ) from None


def stages(pipeline: Pipeline, part: str) -> list[dict[str, Any]]:
    """The steps of the normalizer, pre_tokenizer or decoder, with sequences opened up."""

    def walk(stage: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
        if stage and stage["type"] == "Sequence":
            for child in stage[_CHILDREN[part]]:
                yield from walk(child)
        elif stage:
            yield stage

    return list(walk(pipeline.get(part)))


def entry_names(pipeline: Pipeline) -> set[str]:
    """Read off the JSON, since building a backend takes seconds for a vocabulary like XLM-R's."""
    vocabulary = pipeline["model"]["vocab"]
    # Unigram lists each entry with its score.
    names = set(vocabulary) if isinstance(vocabulary, dict) else {name for name, _ in vocabulary}
    return names | {token["content"] for token in pipeline["added_tokens"]}


def is_byte_level(pipeline: Pipeline) -> bool:
    return any(stage["type"] == "ByteLevel" for stage in stages(pipeline, "pre_tokenizer"))


def space_entry(pipeline: Pipeline) -> str:
    """How the vocabulary would spell a space."""
    return SPACE_BYTE if is_byte_level(pipeline) else SPACE_MARK


def unknown_entry(pipeline: Pipeline) -> str | None:
    """The entry that the model itself gives for text that it cannot spell."""
    model = pipeline["model"]
    if model["type"] == "Unigram":
        return None if model.get("unk_id") is None else model["vocab"][model["unk_id"]][0]
    return model["unk_token"] if model.get("unk_token") in model["vocab"] else None


def drops_unknown_text(pipeline: Pipeline) -> bool:
    """BPE without an unknown token skips a character that has no entry, and raises no error."""
    model = pipeline["model"]
    if model["type"] != "BPE" or model.get("unk_token") or model.get("byte_fallback"):
        return False
    every_byte = set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - _BYTES_NOT_IN_UTF8
    return not (is_byte_level(pipeline) and every_byte <= model["vocab"].keys())


def splits_at_spaces(pipeline: Pipeline) -> bool:
    """Whether any text is sure to give what its space-separated parts give, one after another."""
    splitters = stages(pipeline, "pre_tokenizer")
    return (
        all(
            stage["type"] in _NORMALIZERS_BLIND_PAST_SPACES
            or stage.get("pattern", {}).get("Regex") in PATTERNS_BLIND_PAST_SPACES
            for stage in stages(pipeline, "normalizer")
        )
        and bool(splitters)
        and splitters[0]["type"] in _SPLITTERS_THAT_DROP_SPACES
        and all(stage.get("prepend_scheme") != "first" for stage in splitters)
        and all(token["special"] for token in pipeline["added_tokens"])
    )


def with_special_tokens(pipeline: Pipeline, roles: Mapping[str, str]) -> tuple[Pipeline, Roles]:
    """The pipeline with all five special tokens and BERT's template. Text keeps its ids.

    Applied to its own result, it changes nothing.
    """
    pipeline = pipeline | {"truncation": None, "padding": None}
    if pipeline["model"].get("dropout"):
        pipeline["model"] = pipeline["model"] | {"dropout": None}
    complete: Roles = {}
    for role, default in SPECIAL_TOKENS.items():
        # GPT-2 and T5 lack some, and others use one token in two roles.
        is_usable = role in roles and roles[role] not in complete.values()
        complete[role] = roles[role] if is_usable else default
    backend = as_backend(pipeline)
    backend.add_special_tokens(
        [
            tokenizers.AddedToken(token, special=True, normalized=False, lstrip=role == "mask")
            for role, token in complete.items()
        ]
    )
    backend.post_processor = template_processor(backend, complete)
    _guard_control_tokens(backend, complete["unk"])
    # The model is kept as it came, since Unigram scores drift each time that they are parsed.
    return as_pipeline(backend) | {"model": pipeline["model"]}, complete


def template_processor(
    backend: tokenizers.Tokenizer, roles: Roles, pair_separators: int = 1, second_type: int = 1
) -> tokenizers.processors.TemplateProcessing:
    return tokenizers.processors.TemplateProcessing(
        single="CLS $A SEP",
        pair=f"CLS $A {'SEP ' * pair_separators}$B:{second_type} SEP:{second_type}",
        special_tokens=[
            {"id": name, "ids": [backend.token_to_id(token)], "tokens": [token]}
            for name, token in (("CLS", roles["cls"]), ("SEP", roles["sep"]))
        ],
    )


def special_count_of_pair(pipeline: Pipeline) -> int:
    """How many tokens the pipeline's own template adds to two texts."""
    without_vocabulary = as_pipeline(tokenizers.Tokenizer(tokenizers.models.BPE()))
    template = {"post_processor": pipeline.get("post_processor")}
    return as_backend(without_vocabulary | template).num_special_tokens_to_add(is_pair=True)


def matching_tokens(pipeline: Pipeline, roles: Roles, and_role: str | None = None) -> Pipeline:
    """The pipeline in which text yields each added token that has no role, or has `and_role`."""
    unmatched = {token for role, token in roles.items() if role != and_role}
    added = [
        token | {"special": token["special"] and token["content"] in unmatched}
        for token in pipeline["added_tokens"]
    ]
    return pipeline | {"added_tokens": added}


def with_merges_as_text(pipeline: Pipeline) -> Pipeline | None:
    """Merges written as "a b", the only form that tokenizers before 0.20 reads.

    None where there are no pairs to rewrite, or where a space within a piece forbids it.
    """
    merges = pipeline["model"].get("merges")
    if not merges or any(isinstance(pair, str) or " " in "".join(pair) for pair in merges):
        return None
    return pipeline | {"model": pipeline["model"] | {"merges": list(map(" ".join, merges))}}


def with_merges_as_pairs(pipeline: Pipeline) -> Pipeline:
    merges = pipeline["model"].get("merges")
    if not merges or not isinstance(merges[0], str):
        return pipeline
    pairs = [merge.split(" ") for merge in merges]
    return pipeline | {"model": pipeline["model"] | {"merges": pairs}}


def _guard_control_tokens(backend: tokenizers.Tokenizer, unknown: str) -> None:
    """Where the model itself would match "<mask>" in text, have the pre-tokenizer cut it."""
    controls = {
        token_id: token.content
        for token_id, token in sorted(backend.get_added_tokens_decoder().items())
        if token.special and token.content != unknown
    }
    probe = " ".join(f"{token} a{token}a" for token in controls.values())
    if controls.keys() & set(encodings_of(backend, [probe])[0].ids):
        guard = literal_guard([*controls.values(), unknown])
        before = [backend.pre_tokenizer] if backend.pre_tokenizer else []
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([*before, guard])

"""SentencePiece models as `tokenizers` pipelines, so that one engine encodes every arm."""

import re
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from flaxtok.errors import UserError
from flaxtok.tokenizer.boundaries import SPACE_MARK
from flaxtok.tokenizer.pipeline import Pipeline, Roles, as_pipeline

_UNIGRAM, _BPE = 1, 2
_NORMAL, _CONTROL, _USER_DEFINED = 1, 3, 4


def parse_model(serialized: bytes) -> Any:
    from sentencepiece import sentencepiece_model_pb2

    return sentencepiece_model_pb2.ModelProto.FromString(serialized)  # type: ignore[attr-defined]


def converted_model(proto: Any) -> models.Model:
    spec = proto.trainer_spec
    if spec.model_type == _UNIGRAM:
        scored = [(piece.piece, piece.score) for piece in proto.pieces]
        return models.Unigram(scored, spec.unk_id, spec.byte_fallback)
    vocabulary = {piece.piece: token_id for token_id, piece in enumerate(proto.pieces)}
    # SentencePiece joins any two neighbours that spell a piece, the earliest piece first.
    merges = [
        (piece.piece[:cut], piece.piece[cut:])
        for piece in proto.pieces
        if piece.type == _NORMAL
        for cut in range(1, len(piece.piece))
        if piece.piece[:cut] in vocabulary and piece.piece[cut:] in vocabulary
    ]
    return models.BPE(
        vocabulary,
        merges,
        unk_token=proto.pieces[spec.unk_id].piece,
        fuse_unk=True,
        byte_fallback=spec.byte_fallback,
        ignore_merges=any(piece.type == _USER_DEFINED for piece in proto.pieces),
    )


def space_mark_decoder(*first: decoders.Decoder) -> decoders.Decoder:
    restore = [decoders.Replace(SPACE_MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    return decoders.Sequence([*first, *restore, decoders.Strip(" ", left=1)])


def read_model_file(path: Path) -> tuple[Pipeline, Roles]:
    from google.protobuf.message import DecodeError

    try:
        proto = parse_model(path.read_bytes())
    except DecodeError:
        proto = None
    if proto is None or not proto.pieces:
        raise UserError(f"{path} is not a SentencePiece model, or is damaged.")
    spec = proto.trainer_spec
    if spec.model_type not in (_UNIGRAM, _BPE) or spec.treat_whitespace_as_suffix:
        raise UserError(
            f"{path}: only Unigram and BPE models that mark the start of a word can be read."
        )
    backend = tokenizers.Tokenizer(converted_model(proto))
    backend.normalizer = _normalizer(proto.normalizer_spec)
    scheme = "always" if proto.normalizer_spec.add_dummy_prefix else "never"
    splitters: list[pre_tokenizers.PreTokenizer] = [
        pre_tokenizers.Metaspace(prepend_scheme=scheme, split=spec.split_by_whitespace)
    ]
    fixed = [piece.piece for piece in proto.pieces if piece.type == _USER_DEFINED]
    if fixed:
        longest_first = "|".join(map(re.escape, sorted(fixed, key=len, reverse=True)))
        splitters.append(pre_tokenizers.Split(Regex(longest_first), "isolated"))
    backend.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    backend.decoder = space_mark_decoder()
    backend.add_special_tokens([piece.piece for piece in proto.pieces if piece.type == _CONTROL])
    return as_pipeline(backend), {"unk": proto.pieces[spec.unk_id].piece}


def _normalizer(spec: Any) -> normalizers.Normalizer:
    parts: list[normalizers.Normalizer] = []
    if spec.precompiled_charsmap:
        parts.append(normalizers.Precompiled(spec.precompiled_charsmap))
    if spec.remove_extra_whitespaces:
        parts += [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Strip()]
    return normalizers.Sequence(parts)

"""A model's input embeddings: neighbours, analogies, maps, and the Embedding Projector's files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from flaxtok.artifacts import file_digest
from flaxtok.artifacts.documents import clash
from flaxtok.console import progress_bar
from flaxtok.errors import UserError
from flaxtok.model.model import Model
from flaxtok.tokenizer.entries import entries

Method = Literal["pca", "tsne"]

_ENTRIES_MAPPED = 120
_PROJECTOR_CONFIG = """\
embeddings {
  tensor_name: "words"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""
_FEWEST_POINTS = 4
_UNDECODED_BYTE = re.compile(r"[\ud800-\udfff]")


class Neighbour(TypedDict):
    piece: str
    id: int
    cosine: float


class Neighbours(TypedDict):
    word: str
    pieces: list[str]
    nearest: list[Neighbour]


class Analogy(TypedDict):
    words: list[str]
    nearest: list[Neighbour]


class Point(TypedDict):
    label: str
    group: str
    x: float
    y: float


class Projection(TypedDict):
    method: Method
    points: list[Point]


class Embeddings:
    """Similarity is the cosine. A word of several pieces stands for the mean of theirs."""

    def __init__(self, model: Model):
        self._tokenizer = model.tokenizer
        self._entries = entries(model.tokenizer)
        self._table_VD = model.word_table
        self._ids_N = np.array([entry.id for entry in self._entries])
        self._units_ND = _unit(self._table_VD[self._ids_N])
        # With its mark, an entry can be asked for by name: ##ing.
        self._marked = {each.piece: each.id for each in self._entries if each.piece != each.text}

    def neighbours(self, word: str, count: int = 10) -> Neighbours:
        ids = self._ids(word)
        return {
            "word": word,
            "pieces": self._tokenizer.pieces(ids),
            "nearest": self._nearest(self._vector(word), ids, count),
        }

    def analogy(self, a: str, b: str, c: str, count: int = 10) -> Analogy:
        """`a` is to `b` as `c` is to what? The words' own entries are never the answer."""
        target_D = self._vector(b) - self._vector(a) + self._vector(c)
        own = [token for word in (a, b, c) for token in self._ids(word)]
        return {"words": [a, b, c], "nearest": self._nearest(target_D, own, count)}

    def projection(self, words: Sequence[str], method: Method, count: int = 10) -> Projection:
        """Points in a plane: each word with its neighbours, or else a seeded draw of entries."""
        groups: dict[str, tuple[str, NDArray[np.float32]]] = {
            word: (word, self._vector(word)) for word in words
        }
        table = {entry.id: entry for entry in self._entries}
        for word in words:
            for near in self._nearest(self._vector(word), self._ids(word), count):
                groups.setdefault(near["piece"], (word, _unit(self._table_VD[near["id"]])))
        if not words:
            kinds = {True: "continuing", False: "starting", None: "entries"}
            longer = [
                each.id for each in self._entries if each.text.isalpha() and len(each.text) > 1
            ]
            drawn = np.random.default_rng(0).permutation(longer or self._ids_N)[:_ENTRIES_MAPPED]
            for token in drawn.tolist():
                entry = table[token]
                groups[entry.piece] = kinds[entry.continues], _unit(self._table_VD[token])
        if len(groups) < _FEWEST_POINTS:
            raise UserError(f"A map needs {_FEWEST_POINTS} points. Give more words or neighbours.")
        places_N2 = _flattened(np.stack([vector for _, vector in groups.values()]), method)
        points: list[Point] = [
            {"label": label, "group": group, "x": x, "y": y}
            for (label, (group, _)), (x, y) in zip(groups.items(), places_N2.tolist(), strict=True)
        ]
        return {"method": method, "points": points}

    def write_projector_files(self, folder: Path) -> list[Path]:
        """For projector.tensorflow.org's Load button, or for `tensorboard --logdir folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        names = ("vectors.tsv", "metadata.tsv", "projector_config.pbtxt")
        vectors, metadata, config = (folder / name for name in names)
        _require_own_projector_files(vectors, metadata, config)
        with progress_bar("Writing vectors"):
            np.savetxt(vectors, self._table_VD[self._ids_N], fmt="%.6g", delimiter="\t")
        kinds = {True: "continuing", False: "starting", None: "any"}
        rows = [
            f"{_on_one_line(entry.piece)}\t{entry.id}\t{kinds[entry.continues]}\n"
            for entry in self._entries
        ]
        metadata.write_text("".join(["piece\tid\tposition\n", *rows]), "utf-8", newline="\n")
        config.write_text(_PROJECTOR_CONFIG + _digest_comments([vectors, metadata]), "utf-8")
        return [vectors, metadata, config]

    def _ids(self, word: str) -> list[int]:
        if word in self._marked:
            return [self._marked[word]]
        if _UNDECODED_BYTE.search(word):
            raise UserError(f"{word!a} is not UTF-8 text. Check the terminal's encoding.")
        encoded = self._tokenizer.encode([" " + word])[0]
        ids = encoded.ids[encoded.spans[:, 0] < encoded.spans[:, 1]].tolist()
        if not ids or self._tokenizer.unk_id in ids:
            raise UserError(f"'{word}' is unknown to this model's tokenizer. Try another word.")
        return ids

    def _vector(self, word: str) -> NDArray[np.float32]:
        return _unit(self._table_VD[self._ids(word)].mean(axis=0))

    def _nearest(
        self, target_D: NDArray[np.float32], own: list[int], count: int
    ) -> list[Neighbour]:
        cosines_N = self._units_ND @ _unit(target_D)
        order = np.argsort(-cosines_N, kind="stable")
        best = order[~np.isin(self._ids_N[order], own)][:count].tolist()
        return [
            {
                "piece": self._entries[place].piece,
                "id": self._entries[place].id,
                "cosine": float(cosines_N[place]),
            }
            for place in best
        ]


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _digest_comments(paths: list[Path]) -> str:
    return "".join(f"# {path.name} {file_digest(path)}\n" for path in paths)


def _require_own_projector_files(vectors: Path, metadata: Path, config: Path) -> None:
    """The config lists the digests of the other two files. The first release's has none."""
    text = config.read_text("utf-8", errors="replace") if config.is_file() else ""
    if text == _PROJECTOR_CONFIG:
        return
    foreign = [
        path.name
        for path in (vectors, metadata)
        if path.exists() and (not path.is_file() or _digest_comments([path]) not in text)
    ]
    if config.exists() and re.sub(r"# \S+ [0-9a-f]{64}\n", "", text) != _PROJECTOR_CONFIG:
        foreign.append(config.name)
    if foreign:
        raise clash(config.parent, foreign)


def _flattened(vectors_ND: NDArray[np.float32], method: Method) -> NDArray[np.float32]:
    if method == "pca":
        from sklearn.decomposition import PCA

        return PCA(2, random_state=0).fit_transform(vectors_ND)
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(vectors_ND) - 1) / 3)
    return TSNE(2, perplexity=perplexity, method="exact", random_state=0).fit_transform(vectors_ND)


def _on_one_line(piece: str) -> str:
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in piece)

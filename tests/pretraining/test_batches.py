import itertools
import random
import tarfile

import numpy as np
import pytest

from flaxtok.errors import UserError
from flaxtok.packing import shards
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.batches import MaskedBatches
from flaxtok.pretraining.config import MaskingConfig
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.pretraining.masked import chosen_BT, original_BT
from tests.release.store_example import STORED


def stored(store, part):
    return store.read(part, np.arange(store.rows(part)))


def test_an_epoch_holds_each_row_once_and_is_masked_anew(store):
    batches = MaskedBatches(store, "train", MaskingConfig(), store.rows_per_epoch, 0)
    masks = []
    for batch in map(batches.batch, (0, 1)):
        assert sorted(original_BT(batch).tolist()) == sorted(stored(store, "train")[0].tolist())
        masks.append(chosen_BT(batch)[np.lexsort(original_BT(batch).T)])
    assert (masks[0] & masks[1]).sum() / masks[0].sum() == pytest.approx(0.15, abs=0.03)


def test_segments_and_positions(store):
    batch, tokenizer = (
        MaskedBatches(store, "train", MaskingConfig(), 200, 0).batch(3),
        store.tokenizer,
    )
    assert batch["segments_BT"].max() > 2
    assert {name: str(array.dtype) for name, array in batch.items() if array.dtype != np.int32} == {
        "weights_BP": "float32"
    }
    for row, ids in enumerate(batch["ids_BT"]):
        segments, positions, segment, position = [], [], 1, 0
        for token in ids[ids != tokenizer.pad_id]:
            segments.append(segment)
            positions.append(position)
            ends = token == tokenizer.sep_id
            segment, position = (segment + 1, 0) if ends else (segment, position + 1)
        padding = [0] * (len(ids) - len(segments))
        assert batch["segments_BT"][row].tolist() == segments + padding
        assert batch["positions_BT"][row].tolist() == positions + padding


@pytest.mark.parametrize("unit", ["token", "word"])
@pytest.mark.parametrize(("part", "step"), [("train", 1_900_000), ("held_out", 1)])
def test_a_row_depends_on_the_seed_and_its_position_alone(store, unit, part, step):
    def batches(size, seed=3):
        return MaskedBatches(store, part, MaskingConfig(unit=unit), size, seed)

    whole = batches(48).batch(step)
    hosts = [batches(48).batch(step, slice(start, start + 16)) for start in (0, 16, 32)]
    halves = [batches(24).batch(2 * step + half) for half in (0, 1)]
    for parts in (hosts, halves):
        for name, array in whole.items():
            assert np.array_equal(np.concatenate([each[name] for each in parts]), array)
    assert not np.array_equal(original_BT(batches(48, seed=4).batch(step)), original_BT(whole))


def test_held_out_rows_come_once_and_empty_rows_follow(store):
    rows = store.rows("held_out")
    batches = MaskedBatches(store, "held_out", MaskingConfig(), rows - 3, 0)
    assert batches.steps_per_epoch == 2
    first, last = batches.batch(0), batches.batch(1)
    seen = [*original_BT(first).tolist(), *original_BT(last)[:3].tolist()]
    assert sorted(seen) == sorted(stored(store, "held_out")[0].tolist())
    assert last["ids_BT"].shape == first["ids_BT"].shape
    for empty in (batches.batch(1, slice(3, None)), batches.batch(2)):
        assert not empty["segments_BT"].any()
        assert not empty["weights_BP"].any()


def test_nothing_held_out_gives_no_steps(packed, corpus_of, text_file, tokenizer):
    store = packed(corpus_of(text_file, held_out=0), tokenizer)
    batches = MaskedBatches(store, "held_out", MaskingConfig(), 4, 0)
    assert batches.steps_per_epoch == 0
    assert not batches.batch(0)["weights_BP"].any()


def test_training_rows_follow_the_mix(packed, corpus_of, text_file, tokenizer, tmp_path):
    (tmp_path / "small.txt").write_text("ب ب ب\n" * 60, encoding="utf-8")
    corpus = corpus_of(text_file, tmp_path / "small.txt", weights=(3, 1), held_out=0)
    store = packed(corpus, tokenizer)
    ids = original_BT(MaskedBatches(store, "train", MaskingConfig(), 4000, 0).batch(0))
    letter, is_text = tokenizer.encode(["ب"])[0].ids[0], ~np.isin(ids, tokenizer.special_ids)
    assert ((ids == letter) | ~is_text).all(axis=1).mean() == pytest.approx(0.25, abs=0.001)
    assert store.mean_per_row("tokens") == pytest.approx(is_text.sum() / 4000, rel=0.005)
    counts = store.unigram_counts_V()
    assert counts[letter] / counts.sum() == pytest.approx((ids[is_text] == letter).mean(), rel=0.01)


@pytest.mark.parametrize(("order", "least", "most"), [("rows", 0.1, 0.4), ("text", 0.7, 1)])
def test_text_order_gives_two_tokenizers_the_same_text_first(
    packed, corpus_of, trained, text_file, tmp_path, monkeypatch, order, least, most
):
    monkeypatch.setattr(shards, "SHARD_CHARACTERS", 20_000)
    draw, words = random.Random(0), text_file.read_text("utf-8").split()
    lines = (" ".join(draw.choices(words, k=draw.choice([20, 30, 600]))) for _ in range(150))
    (path := tmp_path / "long.txt").write_text("\n".join(lines), "utf-8")

    def first_quarter(family):
        tokenizer = Tokenizer.load(trained(family, text_file))
        store = packed(corpus_of(path), tokenizer, max_length=128, workers=1)
        batch = MaskedBatches(store, "train", MaskingConfig(), store.rows_per_epoch // 4, 0, order)
        rows = original_BT(batch.batch(0)).tolist()
        texts = [tokenizer.backend.decode(row).split() for row in rows]
        return {pair for text in texts for pair in itertools.pairwise(text)}

    first, second = first_quarter("wordpiece"), first_quarter("unigram")
    assert least < len(first & second) / len(first) < most


def test_text_order_refuses_a_pack_of_the_first_release(tmp_path):
    with tarfile.open(STORED / "version-1.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    store = TokenStore(next(tmp_path.rglob("train.rows")).parent)
    assert MaskedBatches(store, "train", MaskingConfig(), 2, 0).batch(0)["ids_BT"].any()
    with pytest.raises(UserError, match="Remove that folder, and pack or run again"):
        MaskedBatches(store, "train", MaskingConfig(), 2, 0, "text")

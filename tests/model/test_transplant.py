import numpy as np
import pytest
import scipy.optimize

from flaxtok.hub.export import export_prefix_free
from flaxtok.hub.load import load_model
from flaxtok.model.transplant import Usage, prefix_free_model, sparsemax, with_tokenizer
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.hub.models import HEADS, assert_same_model, random_model

BIAS = "masked_lm.bias"


def row(model, entry, path="embeddings.words"):
    return model.weights[path][model.tokenizer.backend.token_to_id(entry)]


@pytest.mark.parametrize("head", ["masked_lm", "tag"])
def test_continuing_entries_leave_with_their_rows(tokenizer, head):
    model = random_model(tokenizer, HEADS[head])
    shrunk = prefix_free_model(model)
    kept = {entry for entry in tokenizer.backend.get_vocab() if not entry.startswith("##")}
    assert shrunk.tokenizer.backend.get_vocab().keys() == kept
    assert (shrunk.shape.vocab_size, shrunk.head) == (len(kept), model.head)
    for path, array in model.weights.items():
        if path in ("embeddings.words", "masked_lm.bias"):
            assert all(np.array_equal(row(shrunk, e, path), row(model, e, path)) for e in kept)
        else:
            assert shrunk.weights[path] is array


def test_the_converted_export_loads_and_says_what_it_is(saved, model, tmp_path, without_torch):
    export_prefix_free(saved, tmp_path / "out")
    assert_same_model(load_model(tmp_path / "out"), prefix_free_model(model))
    assert "prefix-free" in (tmp_path / "out" / "README.md").read_text()


ENTRIES = ["cat", "[MASK]", "walking", "[SEP]", "##sat", "[CLS]", "[UNK]", "[PAD]", "ж", "walk"]


@pytest.fixture
def other(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(ENTRIES), encoding="utf-8")
    return Tokenizer.load(tmp_path / "vocab.txt")


def mix(model, shares, path="embeddings.words"):
    return sum(share * row(model, entry, path) for entry, share in shares.items())


def test_twins_keep_their_rows_and_the_rest_start_from_their_pieces(model, other):
    changed, kept = with_tokenizer(model, other)
    assert (changed.weights[BIAS].shape, changed.shape.vocab_size, kept) == ((10,), 10, 7)
    for new, old in [("cat", "cat"), ("[MASK]", "[MASK]"), ("ж", "[UNK]")]:
        np.testing.assert_array_equal(row(changed, new), row(model, old))
        assert row(changed, new, BIAS) == row(model, old, BIAS)
    walking, sat = {"walk": 3 / 4, "##ing": 1 / 4}, {"##s": 9 / 13, "##a": 3 / 13, "##t": 1 / 13}
    for new, shares in [("walking", walking), ("##sat", sat)]:
        np.testing.assert_allclose(row(changed, new), mix(model, shares), atol=1e-6)
        expected = mix(model, shares, BIAS) - (len(shares) - 1)
        assert row(changed, new, BIAS) == pytest.approx(expected, abs=1e-6)
    assert with_tokenizer(model, model.tokenizer).model is model


def test_counts_move_the_bias_of_a_twin_whose_uses_went_to_a_new_entry(model, other):
    counts_V = np.array([{"cat": 50, "walking": 90, "walk": 9}.get(name, 0) for name in ENTRIES])
    changed = with_tokenizer(model, other, usage=Usage(counts_V)).model
    assert row(changed, "cat", BIAS) == pytest.approx(row(model, "cat", BIAS), abs=1e-6)
    moved = row(changed, "walk", BIAS) - row(model, "walk", BIAS)
    assert moved == pytest.approx(np.log(10 / 100) / 2, abs=1e-6)


def test_an_entry_takes_half_its_row_from_the_twins_that_are_used_alike(model, other):
    vectors = {"walking": [1, 0], "cat": [1, 0], "walk": [0, 1]}
    vectors_VK = np.array([vectors.get(name, [0, 0]) for name in ENTRIES], np.float32)
    changed = with_tokenizer(model, other, "similar", Usage(np.ones(10), vectors_VK)).model
    expected = mix(model, {"cat": 1 / 2, "walk": 3 / 8, "##ing": 1 / 8})
    np.testing.assert_allclose(row(changed, "walking"), expected, atol=1e-6)
    from_pieces = with_tokenizer(model, other).model
    np.testing.assert_array_equal(row(changed, "##sat"), row(from_pieces, "##sat"))


def test_random_rows_follow_the_seed_and_spare_the_twins(model, other):
    first, again, second = (with_tokenizer(model, other, "random", seed=s).model for s in (0, 0, 1))
    assert_same_model(first, again)
    differs_V = (first.word_table != second.word_table).any(axis=1)
    assert {ENTRIES[token] for token in np.flatnonzero(differs_V)} == {"walking", "##sat", "ж"}


def test_sparsemax_is_the_nearest_point_of_the_simplex():
    scores_NS = np.random.default_rng(0).normal(size=(5, 7))
    for scores_S, shares_S in zip(scores_NS, sparsemax(scores_NS), strict=True):
        nearest = scipy.optimize.minimize(
            lambda x, scores_S=scores_S: ((x - scores_S) ** 2).sum(),
            np.full(7, 1 / 7),
            bounds=[(0, 1)] * 7,
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        )
        np.testing.assert_allclose(shares_S, nearest.x, atol=1e-3)

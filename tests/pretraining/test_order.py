import numpy as np
import pytest

from flaxtok.pretraining.order import TextOrder, rows_at


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000, 4097])
def test_every_epoch_holds_each_row_once(size):
    epochs = rows_at(np.arange(3 * size), [(size, 1.0)], 0).reshape(3, size)
    assert (np.sort(epochs) == np.arange(size)).all()


def test_epochs_seeds_and_neighbours_are_unrelated():
    size = 20_000
    first, second = rows_at(np.arange(2 * size), [(size, 1.0)], 0).reshape(2, size)
    others = [np.arange(size), second, np.roll(first, 1), rows_at(np.arange(size), [(size, 1)], 1)]
    assert np.abs(np.corrcoef([first, *others])[0, 1:]).max() < 0.03


def test_any_row_is_as_likely_to_come_first():
    firsts = rows_at(np.arange(20_000) * 10, [(10, 1.0)], 0)
    assert np.abs(np.bincount(firsts) - 2000).max() < 170


def test_a_position_needs_no_earlier_ones():
    corpora, positions = [(3 * 10**9, 0.7), (10**6, 0.3)], 10**11 + np.arange(50)
    together = rows_at(positions, corpora, 5)
    assert [rows_at(positions[i : i + 1], corpora, 5)[0] for i in range(50)] == together.tolist()
    assert len(set(together)) == 50
    assert (together < 3 * 10**9).sum() == 35


def test_each_corpus_gets_its_share_of_every_stretch_and_is_gone_through_evenly():
    sizes, shares = [500, 7, 60], [0.2, 0.5, 0.3]
    rows = rows_at(np.arange(6000), list(zip(sizes, shares, strict=True)), 0)
    corpora = np.searchsorted(np.cumsum(sizes), rows, side="right")
    for corpus, share in enumerate(shares):
        assert np.abs((corpora.reshape(-1, 40) == corpus).sum(axis=1) - 40 * share).max() <= 2
    for visits in np.split(np.bincount(rows), np.cumsum(sizes)[:-1]):
        assert np.ptp(visits) <= 1


@pytest.mark.parametrize("corpora", [[(1, 1.0)], [(500, 1.0)], [(300, 0.25), (100, 0.75)]])
def test_text_order_keeps_the_shares_and_repeats_no_row_within_an_epoch(corpora):
    total = sum(size for size, _ in corpora)
    order, positions = TextOrder(np.arange(total, dtype="u8") // 3, corpora, 0), np.arange(2400)
    rows, first = order(positions), 0
    for size, share in corpora:
        own = rows[(first <= rows) & (rows < first + size)]
        assert len(own) == 2400 * share
        epochs = own[: len(own) // size * size].reshape(-1, size)
        assert (np.sort(epochs) == first + np.arange(size)).all()
        first += size
    assert order(positions[::-7]).tolist() == rows[::-7].tolist()


def test_text_order_is_new_for_each_epoch_and_seed():
    size = 20_000
    stretches, corpora = np.arange(size, dtype="u8") * 1024, [(size, 1.0)]
    first, second = TextOrder(stretches, corpora, 0)(np.arange(2 * size)).reshape(2, size)
    other_seed = TextOrder(stretches, corpora, 1)(np.arange(size))
    others = [np.arange(size), second, np.roll(first, 1), other_seed]
    assert np.abs(np.corrcoef([first, *others])[0, 1:]).max() < 0.03

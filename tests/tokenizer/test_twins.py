import itertools

import pytest

from flaxtok.tokenizer.entries import entries
from flaxtok.tokenizer.twins import Speller, twins
from tests.tokenizer.kinds import ALGORITHMS, LINES, built

MARKED = ("wordpiece", "unigram", "sentencepiece-bpe", "byte-bpe")
WORDS = sorted({word for line in LINES[:60] for word in line.split() if word.isalpha()})


def uses(tokenizer):
    """The id of each (text, continues) in running text, from offsets and not from any mark."""
    found = {}
    # After a lone space mark, a word's first letters are a continuing piece.
    lone_marks = {tokenizer.backend.token_to_id(mark) for mark in "▁\u0120"}
    for word in WORDS:
        text = f"في {word}"
        encoded = tokenizer.encode([text])[0]
        spans = [tuple(span) for span in encoded.spans.tolist()]
        for token, (start, end) in zip(encoded.ids.tolist(), spans, strict=True):
            overlapping = [span for span in spans if span[0] < end and start < span[1]]
            if end > 3 and len(overlapping) == 1 and lone_marks.isdisjoint(encoded.ids.tolist()):
                found[tokenizer.normalize(text[start:end]).strip(" ▁"), start > 3] = token
    return {use: token for use, token in found.items() if token != tokenizer.unk_id}


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(MARKED, 2)))
def test_a_piece_of_running_text_that_both_have_gets_its_exact_twin(old, new):
    old_uses, new_uses = uses(built(old)), uses(built(new))
    found, both = twins(built(old), built(new)), old_uses.keys() & new_uses.keys()
    assert {continues for _, continues in both} == {True, False}
    assert {use: found.get(new_uses[use]) for use in both} == {use: old_uses[use] for use in both}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_twins_have_one_text_and_special_tokens_go_by_role(name):
    old, new = built("wordpiece"), built(name)
    found, old_texts = twins(old, new), {entry.id: entry.text for entry in entries(old)}
    assert (found[new.mask_id], found[new.pad_id]) == (old.mask_id, old.pad_id)
    pairs = [(one.text, old_texts[found[one.id]]) for one in entries(new) if one.id in found]
    assert pairs and all(ours == theirs for ours, theirs in pairs)


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(MARKED[:2] + MARKED[3:], 2)))
def test_an_entry_is_spelled_with_pieces_for_its_place_in_the_word(old, new):
    speller, old_entries = Speller(built(old)), {entry.id: entry for entry in entries(built(old))}
    spelled = [
        (entry, [old_entries.get(token) for token in speller.ids(entry)])
        for entry in entries(built(new))
        if entry.text.isalpha()
    ]
    known = [(entry, pieces) for entry, pieces in spelled if all(pieces)]
    assert len(known) > 150
    for entry, pieces in known:
        assert [one.continues for one in pieces] == [entry.continues] + [True] * len(pieces[1:])


@pytest.mark.parametrize("old", ["unigram", "byte-bpe"])
@pytest.mark.parametrize("new", ["wordpiece", "prefix-free", "bpe"])
def test_a_full_stop_gets_the_row_that_it_has_in_running_text(old, new):
    [before], [after] = (built(name).encode(["في المدرسة."]) for name in (old, new))
    assert twins(built(old), built(new))[after.ids[-1]] == before.ids[-1]


def test_a_common_word_gets_the_row_of_the_whole_word_from_bpe():
    [before], [after] = (built(name).encode(["من على"]) for name in ("bpe", "wordpiece"))
    found = twins(built("bpe"), built("wordpiece"))
    assert [found[token] for token in after.ids] == before.ids.tolist()

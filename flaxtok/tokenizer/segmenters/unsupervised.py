"""Words of any language, cut by Morfessor Baseline (Virpioja et al., 2013)."""

import heapq
import math
import random
from collections.abc import Mapping

import morfessor
import morfessor.utils

# The library is pure Python. It is fitted to the commonest words, and then cuts the others.
_MOST_FITTED_WORDS = 50_000
_EPOCHS = 3


def segment_with_morfessor(counts: Mapping[str, int]) -> dict[str, tuple[str, ...]]:
    fitted = heapq.nlargest(_MOST_FITTED_WORDS, counts, key=counts.__getitem__)
    model = morfessor.BaselineModel()
    # With their true counts, all common words would stay whole.
    model.load_data((1 + int(math.log10(counts[word])), word) for word in fitted)
    # The library shuffles with the process's own generator, and prints its progress.
    state, shows_progress = random.getstate(), morfessor.utils.show_progress_bar
    random.seed(0)
    morfessor.utils.show_progress_bar = False
    try:
        model.train_batch(max_epochs=_EPOCHS)
    finally:
        random.setstate(state)
        morfessor.utils.show_progress_bar = shows_progress
    segments = {word: tuple(model.segment(word)) for word in fitted}
    return {word: segments.get(word) or tuple(model.viterbi_segment(word)[0]) for word in counts}

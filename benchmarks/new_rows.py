"""Bits per character of a model with another vocabulary, before any training, for each start.

python benchmarks/new_rows.py MODEL TOKENIZER... [--corpus wikipedia-ar] [--lines 50]
"""

import argparse
import itertools

from flaxtok.analysis.likelihood import pseudo_likelihood
from flaxtok.data.corpus.config import CorpusConfig
from flaxtok.data.corpus.corpus import Corpus
from flaxtok.hub.load import load_model
from flaxtok.model.model import Model
from flaxtok.model.transplant import with_tokenizer
from flaxtok.pretraining.adapt import usage_in
from flaxtok.tokenizer.tokenizer import Tokenizer

# Each token is predicted from a copy of its line, so the cost is quadratic in a line's length.
WORDS_PER_LINE = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tokenizers", nargs="+")
    parser.add_argument("--corpus", default="wikipedia-ar")
    parser.add_argument("--lines", type=int, default=50)
    arguments = parser.parse_args()
    corpus = Corpus(CorpusConfig(files=(arguments.corpus,), sample_characters=15_000_000))
    held_out = itertools.chain.from_iterable(corpus.held_out_lines(500_000).values())
    long_lines = [words for line in held_out if len(words := line.split()) > WORDS_PER_LINE]
    spread = long_lines[:: max(len(long_lines) // arguments.lines, 1)][: arguments.lines]
    lines = [" ".join(words[:WORDS_PER_LINE]) for words in spread]

    def report(name: str, model: Model) -> None:
        found = pseudo_likelihood(model, lines)
        print(f"{name}: {found['bits_per_character']:.2f} on {found['characters']:,} characters")

    model = load_model(arguments.model)
    report("untouched", model)
    for name in arguments.tokenizers:
        tokenizer = Tokenizer.load(name)
        usage = usage_in(corpus.sample(), tokenizer, "similar")
        report(f"{name}, pieces without a corpus", with_tokenizer(model, tokenizer).model)
        for new_rows in ("pieces", "similar", "random"):
            report(f"{name}, {new_rows}", with_tokenizer(model, tokenizer, new_rows, usage).model)


if __name__ == "__main__":
    main()

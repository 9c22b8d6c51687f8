"""Count how often the screen calls two equally good tokenizers different, on made-up texts.

python benchmarks/screen_false_alarms.py [--studies 400]
"""

import argparse

import numpy as np
from scipy import sparse

from flaxtok.data.labelled.examples import TaskData, TextExample
from flaxtok.finetuning.linear import BagOfTokens
from flaxtok.study.screening.folds import pool_of
from flaxtok.study.screening.ranking import rank

EXAMPLES, TOKENS, VOCABULARY = 450, 12, 100
CLASS_SHARES = (0.6, 0.3, 0.1)
SIGNALS = {"no": 0.0, "weak": 0.3, "strong": 0.8}


def is_false_alarm(signal: float, random: np.random.Generator) -> bool:
    """Each arm draws its own tokens for every example, from the same distribution."""
    classes_N = random.choice(len(CLASS_SHARES), EXAMPLES, p=CLASS_SHARES)
    examples = [TextExample("", str(n), None, str(label)) for n, label in enumerate(classes_N)]
    splits = {"train": examples, "dev": [], "test": []}
    pool = pool_of(TaskData("made-up", "classify", ("0", "1", "2"), splits, "f1"))
    odds_CV = np.exp(signal * random.normal(size=(len(CLASS_SHARES), VOCABULARY)))
    shares_NV = (odds_CV / odds_CV.sum(axis=1, keepdims=True))[classes_N]

    def predictions(_arm: str, _task: str) -> list[str]:
        counts = sparse.csr_array(random.multinomial(TOKENS, shares_NV).astype(float))
        return BagOfTokens().cross_validate(examples, counts, pool.folds_N, "f1")

    ranking = rank({"made-up": pool}, ["a", "b"], predictions)
    return ranking.is_clearly_above(*ranking.means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=400)
    studies, random = parser.parse_args().studies, np.random.default_rng(0)
    for name, signal in SIGNALS.items():
        alarms = sum(is_false_alarm(signal, random) for _ in range(studies))
        print(f"With {name} signal: {alarms} false alarms in {studies} studies")


if __name__ == "__main__":
    main()

import jax
import numpy as np
import pytest
from sklearn import metrics as sklearn
from sklearn.svm import LinearSVC

from flaxtok.finetuning import scoring
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.kinds import KINDS
from tests.finetuning.examples import (
    texts,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("seed", range(8))
def test_class_scores_equal_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = list("abcdefg")[: 2 + seed % 4 * (seed % 3)]
    gold, predicted = random.choice(labels, (2, 3 + 9 * seed)).tolist()
    data = texts("classify", gold, labels)
    precision, recall, f1, _ = sklearn.precision_recall_fscore_support(
        gold, predicted, average="macro"
    )
    expected = {"precision": precision, "recall": recall, "f1": f1}
    expected["accuracy"] = sklearn.accuracy_score(gold, predicted)
    expected["matthews"] = sklearn.matthews_corrcoef(gold, predicted)
    if len(labels) == 2:
        expected["binary_f1"] = sklearn.f1_score(gold, predicted, pos_label="b")
    assert scoring.score(data, "test", predicted) == pytest.approx(
        {name: 100 * value for name, value in expected.items()}
    )
    report = sklearn.classification_report(gold, predicted, output_dict=True)
    for label, found in scoring.per_class(data, "test", predicted).items():
        assert found["f1"] == pytest.approx(100 * report[label]["f1-score"])
        assert found["recall"] == pytest.approx(100 * report[label]["recall"])
        assert found["support"] == report[label]["support"]


@pytest.mark.parametrize("balance", [False, True])
def test_scikit_learn_s_support_vector_machine_minimizes_the_squared_hinge(balance):
    random, kind = np.random.default_rng(0), KINDS["classify"]
    targets = random.choice(3, 90, p=[0.7, 0.2, 0.1])
    features = random.normal(size=(90, 4)) + np.eye(4)[targets]
    machine = LinearSVC(fit_intercept=False, class_weight="balanced" if balance else None, tol=1e-9)
    solution = machine.fit(features, targets).coef_.T
    data = texts("classify", ["abc"[target] for target in targets], "abc")
    batch = kind.loss_constants(data, FinetuneConfig(loss="squared_hinge", balance=balance))
    batch |= {"targets_BP": targets[None], "weights_BP": np.ones((1, 90))}

    def objective(kernel):
        return (kernel**2).sum() / 2 + kind.loss((features @ kernel)[None], batch)[0]

    assert np.abs(jax.grad(objective)(solution)).max() < 1e-2
    assert np.abs(jax.grad(objective)(1.1 * solution)).max() > 1

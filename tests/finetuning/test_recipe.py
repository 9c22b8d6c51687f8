from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.recipe import finetune_recipe
from tests.finetuning.examples import (
    keyword_task,
)


def test_the_key_holds_only_what_changes_results():
    def key(kind="classify", **keys):
        return finetune_recipe("m", keyword_task(kind), FinetuneConfig(**keys), 0, True).key

    assert key() == key(keep_model=False, seeds=[3, 4], log_every=7, accumulate=2, stride=5)
    assert key() != key(patience=2)
    assert key("span") != key("span", stride=5)
    assert key() == key(large_model={"epochs": 9}, batch_unit="examples", learning_rate=[5e-5])
    assert key("tag") == key("tag", pooling="mean", balance=True, loss="squared_hinge")
    assert key("regress") == key("regress", balance=True) != key("regress", pooling="auto")
    assert key("span") != key("span", batch_unit="examples")
    assert key() != key(balance=True)
    assert key() != key(loss="squared_hinge")
    assert key("tag") != key("tag", mask_rate=0.1)
    assert key() != key(learning_rate=[5e-5, 1e-4]) == key(learning_rate=[1e-4, 5e-5, 1e-4])

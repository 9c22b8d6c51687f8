import jax
import pytest

from flaxtok.errors import UserError
from flaxtok.model.execution import Execution
from flaxtok.train import attention_choice
from flaxtok.train.attention_choice import planned_execution, with_kernel
from flaxtok.train.config import HardwareConfig, TrainConfig

BFLOAT16 = Execution("bfloat16")


@pytest.fixture(autouse=True)
def unchecked():
    attention_choice.failure.cache_clear()
    yield
    attention_choice.failure.cache_clear()


@pytest.mark.parametrize(
    ("execution", "kernel", "head_width", "platform", "message"),
    [
        (Execution("bfloat16", 0, 0.1), "cudnn", 64, "gpu", "cannot apply attention dropout"),
        (Execution("bfloat16", 0, 0.1), "splash", 64, "tpu", "cannot apply attention dropout"),
        (BFLOAT16, "splash", 64, "gpu", "needs a tpu"),
        (Execution(), "cudnn", 64, "gpu", "needs precision: bfloat16"),
        (BFLOAT16, "triton", 26, "gpu", "this model's have 26"),
        (Execution("bfloat16", deterministic=True), "cudnn", 64, "gpu", "may sum in any order"),
    ],
)
def test_a_kernel_that_cannot_work_is_refused(execution, kernel, head_width, platform, message):
    with pytest.raises(UserError, match=message):
        with_kernel(execution, kernel, head_width, platform)


def test_planning_runs_no_kernel(monkeypatch):
    monkeypatch.setattr(attention_choice, "relative_error", lambda *arguments: 1)
    config, hardware = TrainConfig(dropout=0.2), HardwareConfig(attention="triton", remat=True)
    planned = planned_execution(config, hardware, 64, "gpu")
    assert planned == Execution("bfloat16", 0.2, 0.2, "triton", remat=True)
    with pytest.raises(UserError, match="triton needs heads of"):
        planned_execution(config, hardware, 26, "gpu")


def test_auto_is_plain_and_silent_on_a_cpu(capfd):
    assert with_kernel(BFLOAT16, "auto", 64, "cpu").attention == "xla"
    assert not capfd.readouterr().err


def test_auto_keeps_float32_from_the_fused_kernels(monkeypatch):
    monkeypatch.setattr(attention_choice, "relative_error", lambda *arguments: 0)
    assert with_kernel(Execution(), "auto", 64, "tpu").attention == "xla"
    assert with_kernel(BFLOAT16, "auto", 64, "tpu").attention == "splash"


def test_auto_takes_triton_once_it_has_passed_even_with_dropout(interpreted_triton):
    assert with_kernel(Execution("bfloat16", 0, 0.1), "auto", 16, "gpu").attention == "triton"


@pytest.mark.parametrize(("slope", "head_width", "chosen"), [(1, 8, "cudnn"), (0.95, 32, "xla")])
def test_auto_passes_over_a_kernel_that_fails_or_has_a_wrong_backward_pass(
    monkeypatch, capfd, slope, head_width, chosen
):
    def stand_in(query, key, value, *, implementation, **options):
        assert implementation == "cudnn" and query.shape[1] % 2 == 0
        fixed = jax.lax.stop_gradient(key)
        operands = (x.astype("float32") for x in (query, fixed + slope * (key - fixed), value))
        return plain(*operands, **options).astype(query.dtype)

    plain = jax.nn.dot_product_attention
    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    assert with_kernel(BFLOAT16, "auto", head_width, "gpu").attention == chosen
    if slope != 1:
        warnings = " ".join(capfd.readouterr().err.split())
        assert "triton is not used, because it fails here" in warnings
        assert "cudnn is not used, because it gives wrong results" in warnings
        with pytest.raises(UserError, match="cudnn gives wrong results"):
            with_kernel(BFLOAT16, "cudnn", head_width, "gpu")

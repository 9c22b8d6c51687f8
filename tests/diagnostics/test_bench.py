import pytest

from flaxtok.diagnostics import bench
from flaxtok.diagnostics.bench_corpus import LINE_TOKENS, made_up_store
from flaxtok.model.config import ModelConfig
from flaxtok.model.cost import executed_flops_per_token

SMALL = ["--size=tiny", "--batch-size=4", "--seconds=0", "--set=tokenizer.vocab_size=300"]
SMALL += ["--set=model.layers=1", "--set=model.width=32", "--set=pretrain.dropout=0"]


def test_the_made_up_lines_have_the_paper_s_mean_length(tmp_path):
    store = made_up_store(tmp_path, 300, 128, packing=False)
    per_line = store.mean_per_row("tokens") + store.mean_per_row("special_tokens")
    assert per_line == pytest.approx(LINE_TOKENS, rel=0.02)
    assert store.tokenizer.vocab_size == 300


@pytest.mark.slow
@pytest.mark.parametrize(("packing", "least", "most"), [(True, 0.97, 1), (False, 0.1, 0.5)])
def test_bench_counts_real_tokens_and_useful_work_only(cli, monkeypatch, packing, least, most):
    monkeypatch.setattr(bench, "_MATRIX_SIZES", ((64, 64, 64),))
    result = cli("bench", *SMALL, f"--set=packing={packing}", "--json").json
    tokens_per_step = result["tokens_per_second"] * result["step_seconds"]
    assert least <= round(tokens_per_step) / (4 * 128) <= most
    shape = ModelConfig(layers=1, width=32).shape(300)
    per_token = executed_flops_per_token(shape, 0.15, averages=False)
    assert result["flops_per_second"] == pytest.approx(result["tokens_per_second"] * per_token)
    assert min(result[key] for key in ("mfu", "peak_memory_bytes", "compile_seconds")) > 0

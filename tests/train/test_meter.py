import time
from types import SimpleNamespace

from flaxtok.train.meter import Meter, Totals


def test_the_speed_counts_the_first_step_s_time_but_not_its_compiling(monkeypatch):
    """On a CPU, a step returns only when it has ended."""
    spent = []

    def step(placed, count):
        spent.append(2)
        return {"loss": 1.0, "gradient_norm": 1.0, "tokens": 10}

    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    trainer = SimpleNamespace(compile=lambda _: spent.append(60), step=step, learning_rate=float)
    meter = Meter(trainer, totals := Totals())
    meter.take_steps(iter([(range(1), {})]))
    meter.settle()
    assert (totals.train_seconds, meter.record()["tokens_per_second"]) == (2, 5)

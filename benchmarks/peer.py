"""flaxtok beside PyTorch transformers on this machine. The contenders take turns, round by round.

python benchmarks/peer.py pretrain
python benchmarks/peer.py finetune
python benchmarks/peer.py encode 'wikipedia-msa-*.txt.gz'
"""

import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import packing
import typer

from flaxtok.cli.common import Json, print_json, print_table
from flaxtok.cli.process import tune_for_jax, tune_for_training
from flaxtok.console import say
from flaxtok.data.labelled.config import task_config
from flaxtok.data.labelled.load import load_task
from flaxtok.diagnostics.bench import Stopwatch, peak_memory_bytes, peak_rate, pretraining_stopwatch
from flaxtok.diagnostics.bench_corpus import made_up_store
from flaxtok.finetuning.config import FinetuneConfig
from flaxtok.finetuning.kinds import KINDS
from flaxtok.finetuning.run import training_batches, with_task_head
from flaxtok.hub.config_json import write_config
from flaxtok.hub.load import load_model
from flaxtok.model.config import ModelConfig
from flaxtok.model.shape import Head
from flaxtok.pretraining.config import PretrainConfig
from flaxtok.pretraining.masking import picks_per_row
from flaxtok.train import devices
from flaxtok.train.config import HardwareConfig
from flaxtok.train.trainer import Trainer

# Otherwise JAX would take most of a GPU's memory before the peer starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The peer uses one GPU, so flaxtok gets that one alone.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)
app.command("encode")(packing.speed)
Python = Annotated[str, typer.Option(help="A Python that has torch and transformers.")]
Compile = Annotated[bool, typer.Option("--compile", help="Also run the peer in torch.compile.")]
Steps = Annotated[int, typer.Option(min=1, help="In each turn.")]
Turn = Callable[[int], dict[str, Any]]
VOCAB_SIZE = 50_000
HARDWARE = HardwareConfig(attention="auto")
# What flaxtok's commands ask of glibc on a CPU: to keep freed memory, and not fault it in again.
KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


@contextlib.contextmanager
def peer(python: str, job: dict[str, Any]) -> Iterator[dict[str, Turn]]:
    """A PyTorch process, as one contender for each kind of batch that the job names."""
    with tempfile.NamedTemporaryFile("w", suffix=".json", encoding="utf-8") as file:
        json.dump(job, file)
        file.flush()
        command = [python, str(Path(__file__).with_name("peer_pytorch.py")), file.name]
        pipe = subprocess.PIPE
        environment = os.environ | (KEEPING_MEMORY if job.get("keeps_memory") else {})
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=environment
        ) as process:

            def answer() -> dict[str, Any]:
                assert process.stdout
                if not (line := process.stdout.readline()):
                    sys.exit("The PyTorch process stopped. Its error is above.")
                return dict(json.loads(line))

            def turn(name: str, steps: int) -> dict[str, Any]:
                print(name, steps, file=process.stdin, flush=True)
                return answer()

            # Waiting here also keeps the peer's start-up out of another contender's turn.
            if (theirs := answer()["platform"]) != jax.default_backend():
                sys.exit(f"No fair race: PyTorch runs on a {theirs}, and JAX does not.")
            suffix = ", compiled" if job["compile"] else ""
            suffix += ", keeping memory" if job.get("keeps_memory") else ""
            yield {name + suffix: functools.partial(turn, name) for name in job["names"]}


def our_turn(stopwatch: Stopwatch, examples_per_step: float | None = None) -> Turn:
    def turn(steps: int) -> dict[str, Any]:
        timing = stopwatch.time(steps)
        units = examples_per_step * steps if examples_per_step else timing.tokens
        about = f"{devices.describe_devices()}, {stopwatch.trainer.plan.execution.dtype}"
        return {"rate": units / timing.seconds, "memory": peak_memory_bytes(), "about": about}

    return turn


def race(
    ours: Turn, python: str, jobs: list[dict[str, Any]], rounds: int, steps: int
) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        contenders = {"flaxtok": ours}
        for job in jobs:
            contenders |= stack.enter_context(peer(python, job))
        turns: dict[str, list[dict[str, Any]]] = {name: [] for name in contenders}
        for number in range(rounds):
            say(f"Round {number + 1} of {rounds}")
            for name, turn in contenders.items():
                turn(1)  # Untimed: it compiles, or takes back the caches and memory after a wait.
                turns[name].append(turn(steps))
    result = {
        name: found[-1] | {"rate": packing.spread([turn["rate"] for turn in found])}
        for name, found in turns.items()
    }
    our_rate = statistics.median(turn["rate"] for turn in turns["flaxtok"])
    return {name: row | {"ratio": our_rate / row["rate"]["median"]} for name, row in result.items()}


def show(result: dict[str, Any], unit: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    columns = ("", f"{unit}, median", "min", "max", "flaxtok's ratio", "Peak GB", "")
    rows = [
        (name, *row["rate"].values(), row["ratio"], row["memory"] / 1e9, row["about"])
        for name, row in result.items()
    ]
    print_table(columns, rows)


@app.command()
def pretrain(
    size: str = "base",
    layers: int | None = None,
    batch_size: int = 32,
    rounds: int = 3,
    steps: Steps = 1,
    untuned: Annotated[bool, typer.Option(help="Also transformers' usual two recipes.")] = False,
    peer_python: Python = sys.executable,
    as_json: Json = False,
) -> None:
    """Real tokens/s against PyTorch as an expert would run it, with the same dropout."""
    model = ModelConfig.parse({"size": size, "layers": layers}, "--size")
    config = PretrainConfig(batch_size=batch_size)
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        store = made_up_store(Path(ours), VOCAB_SIZE, model.max_length, packing=True)
        padded = made_up_store(Path(theirs), VOCAB_SIZE, model.max_length, packing=False)
        rows = Path(theirs, "rows.npy")
        np.save(rows, padded.read("train", np.arange(padded.rows("train")))[0])
        stopwatch = pretraining_stopwatch(store, model, config, HARDWARE)
        plan, tokenizer = stopwatch.trainer.plan, store.tokenizer
        job = {
            "kind": "pretrain",
            "config": write_config(plan.shape, Head(), tokenizer.pad_id),
            "rows": str(rows),
            "pad_id": tokenizer.pad_id,
            "mask_id": tokenizer.mask_id,
            "picks": picks_per_row(config.masking, model.max_length),
            "batch_size": batch_size,
        }
        jobs = [job | {"compile": True, "names": ["tuned"]}]
        if jax.default_backend() == "cpu":
            jobs.append(jobs[0] | {"keeps_memory": True})
        if untuned:
            jobs.append(job | {"compile": False, "names": ["padded", "concatenated"]})
        result = race(our_turn(stopwatch), peer_python, jobs, rounds, steps)
    peak, basis = peak_rate(plan.execution.dtype, for_seconds=10)
    mfu = (
        result["flaxtok"]["rate"]["median"] * stopwatch.flops_per_token(config.masking.rate) / peak
    )
    result["flaxtok"] |= {"mfu": mfu, "mfu_basis": basis}
    show(result, "Real tokens/s", as_json)
    say(f"flaxtok's useful FLOP/s are {mfu:.0%} of {basis}.")


@app.command()
def finetune(
    model: str = "google-bert/bert-base-multilingual-cased",
    task: str = "arsarcasm-v2:sarcasm",
    batch_size: int = 32,
    rounds: int = 3,
    steps: Steps = 2,
    also_compiled: Compile = False,
    peer_python: Python = sys.executable,
    as_json: Json = False,
) -> None:
    """Examples/s on a task of single texts, against transformers with dynamic padding."""
    data, config = load_task(task_config(task)), FinetuneConfig(batch_size=batch_size)
    examples = data.splits["train"]
    tuned = with_task_head(load_model(model), data, config, seed=0)
    kind = KINDS[data.kind]
    batches, _ = training_batches(kind, examples, tuned, config, HARDWARE, seed=0)
    job = {
        "kind": "finetune",
        "model": model,
        "texts": [example.text for example in examples],
        "labels": [data.labels.index(example.label) for example in examples],
        "max_length": kind.window(config, tuned.shape.max_length).length,
        "batch_size": batch_size,
    }
    parts = tuned.shape, tuned.head or Head(), tuned.weights, kind.loss
    stopwatch = Stopwatch(Trainer(*parts, config, HARDWARE, steps=1, seed=0), batches.batch)
    ours = our_turn(stopwatch, len(examples) / batches.steps_per_epoch)
    forms = (False, True) if also_compiled else (False,)
    jobs = [job | {"compile": compiled, "names": ["dynamic padding"]} for compiled in forms]
    show(race(ours, peer_python, jobs, rounds, steps), "Examples/s", as_json)


if __name__ == "__main__":
    tune_for_training()
    tune_for_jax()
    app()

"""The PyTorch side of peer.py. It needs only torch, transformers and numpy.

It is given a job as JSON, and prints its platform once it is ready. For each line `NAME STEPS` on
standard input, it takes that many optimizer steps on the batches of that name, and prints what they
held and how long they took.
"""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

Batches = Iterator[tuple[dict[str, torch.Tensor], int]]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_IGNORED = -100
_MASKED_SHARE = 0.15


def bfloat16_is_faster() -> bool:
    """By the processor's flags, as in flaxtok. On a busy machine, a timing can choose wrongly."""
    return DEVICE == "cuda" or "avx512_bf16" in Path("/proc/cpuinfo").read_text(encoding="ascii")


class HeadAtPicks(torch.nn.Module):
    """The masked LM's loss with its head at the masked positions alone, in one fixed shape."""

    def __init__(self, model: transformers.BertForMaskedLM):
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, picks: torch.Tensor, labels: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        states_BTD = self.model.bert(input_ids).last_hidden_state
        logits_NV = self.model.cls(states_BTD.flatten(0, 1)[picks])
        return {"loss": torch.nn.functional.cross_entropy(logits_NV, labels)}


def pretraining(job: dict[str, Any]) -> tuple[torch.nn.Module, dict[str, Batches]]:
    """`padded` has a line in each row; `concatenated` has full rows and no mask, as run_mlm.py.

    `tuned` has those full rows too, for a model with `HeadAtPicks`.
    """
    padded_NT = torch.from_numpy(np.load(job["rows"]).astype(np.int64))
    stream, length = padded_NT[padded_NT != job["pad_id"]], padded_NT.shape[1]
    full_NT = stream[: len(stream) // length * length].reshape(-1, length)

    def batches(rows_NT: torch.Tensor, has_padding: bool) -> Batches:
        while True:
            ids_BT = rows_NT[torch.randint(len(rows_NT), (job["batch_size"],))]
            is_real_BT = ids_BT != job["pad_id"]
            is_masked_BT = is_real_BT & (torch.rand(ids_BT.shape) < _MASKED_SHARE)
            batch = {
                "input_ids": ids_BT.masked_fill(is_masked_BT, job["mask_id"]),
                "labels": ids_BT.masked_fill(~is_masked_BT, _IGNORED),
            }
            mask = {"attention_mask": is_real_BT} if has_padding else {}
            yield batch | mask, int(is_real_BT.sum())

    def picked_batches() -> Batches:
        while True:
            ids_BT = full_NT[torch.randint(len(full_NT), (job["batch_size"],))]
            picks = torch.randperm(ids_BT.numel())[: job["picks"] * len(ids_BT)].sort().values
            shown_BT = ids_BT.flatten().index_fill(0, picks, job["mask_id"]).view_as(ids_BT)
            yield (
                {"input_ids": shown_BT, "picks": picks, "labels": ids_BT.flatten()[picks]},
                ids_BT.numel(),
            )

    model = transformers.BertForMaskedLM(transformers.BertConfig(**job["config"]))
    if job["names"] == ["tuned"]:
        return HeadAtPicks(model), {"tuned": picked_batches()}
    return model, {"padded": batches(padded_NT, True), "concatenated": batches(full_NT, False)}


def finetuning(job: dict[str, Any]) -> tuple[torch.nn.Module, dict[str, Batches]]:
    """Random batches, each padded to its longest text, as the Trainer's default collator does."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    encoded = tokenizer(job["texts"], truncation=True, max_length=job["max_length"])["input_ids"]
    labels = torch.tensor(job["labels"])

    def batches() -> Batches:
        while True:
            chosen = torch.randperm(len(encoded))[: job["batch_size"]]
            rows = {"input_ids": [encoded[number] for number in chosen]}
            yield (
                {**tokenizer.pad(rows, return_tensors="pt"), "labels": labels[chosen]},
                len(chosen),
            )

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        job["model"], num_labels=len(set(job["labels"]))
    )
    return model, {"dynamic padding": batches()}


def host_peak_bytes() -> int:
    """`getrusage` would count the peak of the process that started this one."""
    status = Path("/proc/self/status").read_text(encoding="ascii")
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def main(job: dict[str, Any]) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model, batches = {"pretrain": pretraining, "finetune": finetuning}[job["kind"]](job)
    model.to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    forward = torch.compile(model) if job["compile"] else model
    in_bfloat16 = bfloat16_is_faster()
    precision = "bfloat16" if in_bfloat16 else "float32"
    print(json.dumps({"platform": "gpu" if DEVICE == "cuda" else "cpu"}), flush=True)

    for line in sys.stdin:
        name, steps = line.rsplit(maxsplit=1)
        # Batches are made beforehand, so the peer is never charged for its loader.
        ready = [
            ({key: value.to(DEVICE) for key, value in batch.items()}, units)
            for batch, units in itertools.islice(batches[name], int(steps))
        ]
        started = time.perf_counter()
        for batch, _ in ready:
            with torch.autocast(DEVICE, torch.bfloat16, enabled=in_bfloat16):
                loss = forward(**batch)["loss"]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        seconds = time.perf_counter() - started
        answer = {
            "rate": sum(units for _, units in ready) / seconds,
            "memory": torch.cuda.max_memory_allocated() if DEVICE == "cuda" else host_peak_bytes(),
            "about": f"1 x {DEVICE}, torch {torch.__version__}, {precision}",
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))

"""Made-up runs for the report's tests: real tokenizers and scoring, with planted predictions."""

import functools
import json
from pathlib import Path

import numpy as np

import flaxtok
from flaxtok import artifacts
from flaxtok.analysis.robustness import robustness
from flaxtok.analysis.tokens import token_statistics
from flaxtok.data.labelled.examples import Answer, Question, TaggedSentence, TaskData, TextExample
from flaxtok.finetuning import scoring
from flaxtok.study.results import ArmResults, Cell, Results
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, TokenizerConfig
from flaxtok.tokenizer.trainers.algorithms import train_on_lines

LINES = (Path(flaxtok.__file__).parent / "sample/corpus.txt").read_text("utf-8").splitlines()
LINES = [line for line in LINES if line]


def made_up_task(name, kind="classify", size=200, labels=("neg", "neutral", "pos"), **fields):
    def example(place):
        text = f"{LINES[place % len(LINES)]} {place}"
        words = tuple(text.split())
        if kind == "tag":
            return TaggedSentence(str(place), words, ("O", "B-LOC", *["O"] * (len(words) - 2)))
        if kind == "span":
            return Question(str(place), "ما الكلمة الأولى؟", text, (Answer(words[0], 0),))
        label = place / 7 if kind == "regress" else labels[place % len(labels)]
        return TextExample(str(place), text, None, label)

    splits = dict.fromkeys(("train", "dev", "test"), [example(place) for place in range(size)])  # noqa: RUF024
    own_labels = {"classify": labels, "tag": ("O", "B-LOC")}.get(kind, ())
    fields = {"metric": "pearson" if kind == "regress" else "f1", "corpus": name} | fields
    return TaskData(name, kind, own_labels, splits, **fields)


def predictions_of(data, skill, random):
    """Each example is known with probability `skill`, and otherwise guessed."""

    def predict(example, knows):
        if data.kind == "tag":
            return list(example.tags) if knows else ["O"] * len(example.words)
        if data.kind == "span":
            return example.answers[0].text if knows else example.context.split()[2]
        if data.kind == "regress":
            return example.label if knows else float(random.uniform(0, 30))
        return example.label if knows else data.labels[random.integers(len(data.labels))]

    return [predict(example, random.random() < skill) for example in data.splits["test"]]


def finished(folder, kind, summary):
    folder.mkdir(parents=True, exist_ok=True)
    head = {"format_version": 1, "kind": kind, "algorithm_version": 1, "settings": {}, "inputs": {}}
    rest = {"finished": True, "summary": summary, "seconds": 12.5, "libraries": {"jax": "0.10.2"}}
    (folder / artifacts.MANIFEST).write_text(json.dumps(head | rest))
    return folder


def finished_cell(root, arm, pretrain_seed, data, seed, predictions):
    scores = dict.fromkeys(("test", "dev"), scoring.score(data, "test", predictions))
    notes = {"train": {"examples": 200, "cut_examples": 3, "tokens": 9000, "unknown_rate": 0.0}}
    summary = {"scores": scores, "notes": notes, "steps": 21, "train_seconds": 4.0}
    key = artifacts.digest([arm, pretrain_seed, data.name, seed])[:16]
    folder = finished(root / key, "finetune", summary | {"reading": {"max_length": 128}})
    for split in scores:
        scoring.write_predictions(folder, data, split, predictions)
    return Cell(arm, pretrain_seed, data.name, seed, "ok", folder)


def made_up_run(root, skills, tasks, pretrainings=3, finetunings=1, arms=None, **fields):
    """`skills` gives each arm's skill, or its skill by task."""
    random = np.random.default_rng(0)
    cells = []
    for arm, skill in skills.items():
        for pretrain_seed, place, seed in np.ndindex(pretrainings, len(tasks), finetunings):
            data = tasks[place]
            own = skill[data.name] if isinstance(skill, dict) else skill
            predictions = predictions_of(data, own, random)
            cells.append(finished_cell(root / "cells", arm, pretrain_seed, data, seed, predictions))
    arms = arms or [ArmResults(arm, {"name": arm}, is_control=arm == "control") for arm in skills]
    root.mkdir(exist_ok=True)
    return Results(
        root, "study", arms, {t.name: t for t in tasks}, cells, lambda: LINES[:5], **fields
    )


@functools.cache
def _tokenizer(algorithm, normalize):
    tokenizer = train_on_lines(
        LINES, TokenizerConfig(algorithm=algorithm, vocab_size=400), normalize
    )
    analyses = {
        "tokens": token_statistics(tokenizer, {"a.txt": LINES[:10], "b.txt": LINES[10:20]}),
        "robustness": robustness(tokenizer, LINES[:10]),
    }
    return tokenizer, analyses


def pretrained_arm(root, name, algorithm="wordpiece", normalize=DEFAULT_NORMALIZE, seeds=3):
    root = root / artifacts.digest(name)[:16]
    tokenizer, analyses = _tokenizer(algorithm, normalize)
    tokenizer.save(finished(root / "tokenizer", "tokenizer", {"warnings": []}))
    summary = {"steps": 500, "tokens": 1_024_000, "characters": 3_500_000, "parameters": 4_390_000}
    summary |= {"flops": 2.7e13, "held_out_loss": 5.5, "train_seconds": 300}
    summary |= {"unigram_entropy": 7.7, "precision": "float32", "devices": "1 x cpu"}
    pretrained, likelihood = {}, {}
    for seed in range(seeds):
        pretrained[seed] = finished(root / str(seed), "pretrain", summary)
        losses = {step: 5 + len(name) / 9 + 90 / (step + 20 + seed) for step in range(10, 510, 10)}
        records = [{"step": step, "loss": loss} for step, loss in losses.items()]
        records += [{"step": step, "held_out_loss": losses[step]} for step in (250, 500)]
        (pretrained[seed] / "metrics.jsonl").write_text(
            "".join(f"{json.dumps(r)}\n" for r in records)
        )
        bits = 3 + len(name) / 50 + seed / 100
        likelihood[seed] = {"bits_per_character": bits, "unknown_rate": 0.0, "characters": 20_000}
    packed = {"documents": 98, "empty": 2, "duplicates": 0, "capped_corpora": 0, "max_length": 128}
    packed |= {"tokens": 50_000, "cut_tokens": 0, "unknown_tokens": 0}
    return ArmResults(
        name,
        {"normalize": list(normalize), "tokenizer": {"algorithm": algorithm, "vocab_size": 400}},
        tokenizer=root / "tokenizer",
        packed=finished(root / "pack", "pack", packed),
        pretrained=pretrained,
        analyses=analyses,
        likelihood=likelihood,
    )

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import flaxtok
from flaxtok.study import executors
from flaxtok.study.estimate import dry_run
from flaxtok.study.screening import run, trials
from flaxtok.study.screening.folds import pool_of
from flaxtok.study.spec.files import SAMPLE
from flaxtok.study.spec.study import load_study
from flaxtok.study.tasks import load_tasks
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.study.conftest import TOPICS, write_study

ENTITIES = {"name": "entities", "kind": "tag", "train": "entities.conll"}
QUESTIONS = {"name": "questions", "kind": "span", "train": str(SAMPLE / "questions.json")}
WORDPIECE = {"algorithm": "wordpiece"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def screened(**changes):
    return flaxtok.screen(write_study(Path(), **changes), "run")


def snapshot():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


def test_scores_and_costs_equal_those_worked_out_with_scikit_learn():
    arm = screened(tokenizers={"wp": WORDPIECE}).arms["wp"]
    tokenizer = Tokenizer.load(next(Path("run/artifacts/tokenizer").iterdir()))
    pool = pool_of(load_tasks(load_study("study.yaml").config)["topics"])
    texts, gold = zip(*((one.text, one.label) for one in pool.examples), strict=True)
    ids = {text: tokenizer.encode([text])[0].ids.tolist() for text in texts}
    options = {"sublinear_tf": True, "vocabulary": range(tokenizer.vocab_size), "lowercase": False}
    pipeline = make_pipeline(
        TfidfVectorizer(analyzer=lambda text: ids[text][:14], **options),
        LinearSVC(C=0.5, class_weight="balanced", tol=0.1, dual=True, random_state=0),
    )
    found = cross_val_predict(pipeline, texts, gold, cv=PredefinedSplit(pool.folds_N))
    expected = 100 * f1_score(gold, found, average="macro")
    assert arm["mean"] == arm["tasks"]["topics"] == pytest.approx(expected)
    tokens = np.concatenate([ids[text] for text in texts])
    assert arm["tokens_per_word"] == len(tokens) / len(" ".join(texts).split())
    assert arm["unknown_rate"] == np.mean(tokens == tokenizer.unk_id)
    assert arm["cut_share"] == {"topics": np.mean([len(ids[text]) > 14 for text in texts])}
    assert arm["parameters"] == dry_run("study.yaml", "run")["arms"][0]["parameters"]


def test_the_command_needs_no_jax_and_states_its_agreement_with_runs(cli):
    write_study(Path(), tasks=[TOPICS, ENTITIES, QUESTIONS])
    code = (
        "import atexit, sys; atexit.register(lambda: print('jax' in sys.modules, file=sys.stderr));"
        "from flaxtok.cli.main import main; main(['screen', 'study.yaml', '--json'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr.splitlines()[-1] == "False"
    result = json.loads(done.stdout)
    assert result["folder"] == "runs/study" and result["first_choice"] == next(iter(result["arms"]))
    for arm in result["arms"].values():
        assert list(arm["tasks"]) == ["topics", "entities"]
        assert arm["mean"] == pytest.approx(np.mean(list(arm["tasks"].values())))
    assert "had a correlation of" in result["advice"][1] + result["advice"][2]
    shown = cli("screen", "study.yaml")
    assert "6 cached" in shown.err and "at most" in shown.out
    assert all(sentence in shown.out for sentence in result["advice"])
    assert "for lack of a linear model: questions" in shown.out


def test_a_tokenizer_that_cannot_read_the_task_is_found_worse():
    rows = [f"{'gold' if n % 2 else 'iron'} {n},{n % 2}\n" for n in range(200)]
    Path("metals.csv").write_text("text,label\n" + "".join(rows))
    arms = {"words": {"algorithm": "word"}, "bytes": {"algorithm": "byte-bpe"}}
    result = screened(tokenizers=arms, tasks=[TOPICS | {"train": "metals.csv"}])
    words = result.arms["words"]
    assert result.shortlist == ["bytes"] and "clear first choice" in result.advice[0]
    assert words["best_rank"] == 2 and words["high"] < 0 and words["unknown_rate"] > 0.5
    blind = screened(tokenizers={"a": arms["words"], "b": arms["words"] | {"vocab_size": 300}},
                     tasks=[TOPICS | {"train": "metals.csv"}])  # fmt: skip
    assert "that says nothing" in blind.advice[0]


def test_whole_tokens_limit_an_answer():
    answer = {"text": "ال", "answer_start": 0}
    paragraphs = [
        {"context": f"{word} هنا", "qas": [{"id": word, "question": "ما", "answers": [answer]}]}
        for word in ("البحر", "النهر", "الجبل", "الوادي", "الصحراء", "المدينة")
    ]
    Path("q.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    arms = {"words": {"algorithm": "word"}, "letters": {"algorithm": "char"}}
    result = screened(tokenizers=arms, tasks=[TOPICS, QUESTIONS | {"train": "q.json"}])
    assert result.arms["letters"]["best_possible"] == {"questions": 100}
    assert result.arms["words"]["best_possible"] == {"questions": 0}


def test_it_shares_the_runs_tokenizers_and_leaves_its_files_alone(monkeypatch):
    write_study(Path())
    flaxtok.run_study("study.yaml", "run", until="tokenizer")
    before = snapshot()
    other = flaxtok.screen("study.yaml", "run", overrides=["tokenizer.vocab_size=350"])
    assert before.items() <= snapshot().items()
    monkeypatch.setattr(executors, "run_job", None)
    assert flaxtok.screen("study.yaml", "run").arms != other.arms
    assert not flaxtok.run_study("study.yaml", "run", until="tokenizer").failures


def test_a_run_takes_over_a_screens_folder(monkeypatch):
    screened()
    monkeypatch.setattr(executors, "run_job", None)
    assert not flaxtok.run_study("study.yaml", "run", until="tokenizer").failures


def test_only_what_changed_is_scored_again(monkeypatch):
    Path("test.csv").write_text((SAMPLE / "topics.csv").read_text("utf-8"), "utf-8")
    tasks = [TOPICS | {"test": "test.csv"}]
    first, measured, measure = screened(tasks=tasks), [], trials.Trial.measure
    monkeypatch.setattr(trials.Trial, "measure", lambda *a: measured.append(a) or measure(*a))
    lines = Path("test.csv").read_text("utf-8").splitlines(keepends=True)
    Path("test.csv").write_text("".join(lines[:9]), "utf-8")
    assert screened(tasks=tasks, pretrain={"steps": 9}) == first and not measured
    next(Path("run/artifacts/analysis").glob("*/predictions/dev.jsonl")).write_text("")
    assert screened(tasks=tasks) == first and len(measured) == 1
    screened(tasks=tasks, finetune={"max_length": 12})
    assert len(measured) == 3


@pytest.mark.slow
def test_worker_processes_give_the_same_result(monkeypatch):
    alone = screened(tasks=[TOPICS, ENTITIES])
    monkeypatch.setattr(run, "_EXAMPLES_PER_WORKER", 1)
    monkeypatch.setattr(run, "usable_cores", lambda: 2)
    monkeypatch.setattr(trials.Trial, "_token_counts", None)  # A worker imports its own.
    assert flaxtok.screen("study.yaml", "other").arms == alone.arms


def test_a_control_is_never_chosen_and_twins_are_named():
    arms = {"control": {"pretrain": {"steps": 0}}, "a": {}, "b": {"model": {"width": 32}}}
    result = screened(tokenizers=arms)
    assert list(result.arms) == ["control", "a", "b"] and result.shortlist == ["a", "b"]
    assert "a and b read the same tokens" in " ".join(result.advice)
    assert result.arms["a"]["parameters"] < result.arms["b"]["parameters"]


def test_a_failed_tokenizer_holds_back_only_its_arm(cli):
    write_study(Path(), tokenizers={"wp": WORDPIECE, "tiny": WORDPIECE | {"vocab_size": 10}})
    finished = cli("screen", "study.yaml", "--json")
    result = json.loads(finished.out)
    assert finished.status == 2 and list(result["arms"]) == ["wp"] and len(result["failures"]) == 1
    assert "could not be made: tiny" in " ".join(result["advice"])


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([], "no task that a linear model can score"),
        ([QUESTIONS], "no task that a linear model can score"),
        ([TOPICS | {"train": "two.csv", "test": "two.csv"}], "too few different texts"),
    ],
)
def test_a_study_that_cannot_be_screened_is_refused_before_any_work(cli, tasks, message):
    Path("two.csv").write_text("text,label\n" + "one,a\ntwo,b\n" * 5)
    finished = cli("screen", write_study(Path(), tasks=tasks), "--out", "run")
    assert finished.status == 2 and message in finished.err and not Path("run").exists()

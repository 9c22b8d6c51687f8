"""Submitting, status and a job's own script, with stand-ins for Slurm's programs."""

import collections
import csv
import logging
import os
import re
import shlex
import subprocess

import pytest

from flaxtok.cli import slurm_job
from flaxtok.study.folder import STUDY_FILE
from flaxtok.study.plan import Plan
from flaxtok.study.slurm.jobs import SlurmJobs
from flaxtok.study.spec.study import load_study
from flaxtok.study.status import run_status
from tests.study.conftest import write_study

_STAND_INS = {
    "sbatch": """
[ ! -e refusal ] || { cat refusal >&2; exit 1; }
echo >> count; id=$(wc -l < count); cp "$1" $id.sh
echo "$id PENDING $(sed -n 's/^#SBATCH --job-name=//p' $id.sh)" >> queue
echo "Submitted batch job $id"
""",
    "squeue": 'if [ "$2" = -j ]; then echo "$STATE"; else cat queue; fi',
    "scancel": 'grep -v "^$1 " queue > rest; mv rest queue',
    "scontrol": 'echo "$@" >> requeued',
    "srun": "exit $STATUS",
}
EXECUTOR = {
    "cpu": {"cpus": 16, "partition": "text"},
    "pretrain": {"gpus": 4, "gpu_type": "h100", "memory_gb": 0.5, "minutes": 600},
}


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        (folder / "queue").write_text("9999 RUNNING someone else's\n")

    def queue(self):
        """Ids by label."""
        rows = [line.split() for line in (self.folder / "queue").read_text().splitlines()[1:]]
        found = {name.partition(".")[0]: job_id for job_id, _, name in rows}
        assert len(found) == len(rows)
        return found

    def script(self, label):
        return self.folder / f"{self.queue()[label]}.sh"

    def flags(self, label):
        return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", self.script(label).read_text(), re.M))

    def waits_for(self, label):
        labels = {job_id: label for label, job_id in self.queue().items()}
        condition, *ids = self.flags(label).get("dependency", "").split(":")
        return condition, {labels[job_id] for job_id in ids}

    def set_state(self, label, state):
        """Without a state, it leaves the queue."""
        job_id, queue = self.queue()[label], self.folder / "queue"
        new = rf"{job_id} {state} \1" if state else ""
        queue.write_text(re.sub(rf"(?m)^{job_id} \w+ (.*\n)", new, queue.read_text()))

    def arguments(self, label):
        (line,) = re.findall(r"^srun .*", self.script(label).read_text(), re.M)
        return shlex.split(line)[-4:]

    def run(self, label):
        slurm_job.main(*self.arguments(label))
        self.set_state(label, None)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    folder = tmp_path / "cluster"
    folder.mkdir()
    for name, body in _STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\ncd {shlex.quote(str(folder))}\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, executor=EXECUTOR, hardware={"platform": "gpu"}, pretrain={"seeds": [0]})
    return Cluster(folder)


@pytest.fixture
def submit(cli, cluster):
    return lambda *options: cli("run", "study.yaml", "--out", "run", *options)


def states(cli):
    return {job["name"]: job["state"] for job in cli("status", "run", "--json").json["jobs"]}


def test_each_job_has_its_own_resources_and_waits_for_what_it_reads(cluster, submit, tmp_path):
    assert submit("--set=finetune.seeds=[0,1,2]").status == 0
    assert len(cluster.queue()) == 2 * 8 + 1
    asked = {"gres": "gpu:h100:4", "mem": "512M", "time": "600", "cpus-per-task": "8"}
    assert asked.items() <= cluster.flags("pretrain-wp-0").items()
    for label in cluster.queue():
        flags, has_gpus = cluster.flags(label), label.startswith(("pretr", "finet", "likel"))
        assert ("gres" in flags, cluster.arguments(label)[-1] == "gpu") == (has_gpus, has_gpus)
        assert flags.get("partition") == (None if has_gpus else "text")
    assert cluster.waits_for("tokenizer-wp") == ("", set())
    assert cluster.waits_for("finetune-bytes-0") == ("afterok", {"pretrain-bytes-0"})
    assert cluster.waits_for("likelihood-wp-0") == ("afterok", {"pretrain-wp-0", "analyses-wp"})
    others = cluster.queue().keys() - {"outputs-report"}
    assert cluster.waits_for("outputs-report") == ("afterany", others)
    assert not list(tmp_path.rglob("*.pkl"))
    assert not logging.getLogger("submitit").handlers
    assert "submitit.core" not in cluster.script("pack-wp").read_text()
    assert "executor" not in (tmp_path / "run" / STUDY_FILE).read_text()


def test_arms_that_share_a_pretraining_share_its_slurm_job(cluster, submit):
    twin = "--set=tokenizers.bytes={algorithm: wordpiece, finetune: {epochs: 2}}"
    assert submit(twin, "--only=bytes", "--until=finetune").status == 0
    shared = {"tokenizer-wp", "pack-wp", "pretrain-wp-0"}
    assert set(cluster.queue()) == shared | {"export-bytes", "finetune-bytes-0", "outputs-finetune"}
    assert cluster.waits_for("finetune-bytes-0") == ("afterok", {"pretrain-wp-0"})


def test_no_two_slurm_jobs_make_one_artifact(tmp_path):
    arms = {
        "a": {},
        "longer": {"finetune": {"epochs": 2}},
        "reseeded": {"pretrain": {"seeds": [1, 2], "log_every": 1}},
        "cut": {"model": "theirs", "prefix": False},
        "further": {"from": "theirs", "prefix": False, "corpus": {"files": ["topics.csv"]}},
    }
    jobs = SlurmJobs(Plan(load_study(write_study(tmp_path, tokenizers=arms)), tmp_path, {}))
    makers = collections.defaultdict(set)
    for job, own in jobs.of_job.items():
        assert job in own.jobs
        makers[job.arm].add(own.name.partition(".")[0])

    def own_jobs(arm):
        return {label.replace(f"-{arm}", "") for label in makers[arm] if f"-{arm}" in label}

    assert own_jobs("longer") == {"export", "finetune-0", "finetune-1"}
    assert own_jobs("reseeded") == {"export", "pretrain-2", "finetune-2", "likelihood-2"}
    shared = {f"{kind}-cut" for kind in ("tokenizer", "prefix-free", "analyses", "baseline")}
    assert shared <= makers["further"]


def test_running_again_submits_only_what_is_neither_finished_nor_queued(cluster, submit):
    submit("--until=pack")
    first = cluster.queue()
    assert "Submitted 0 job(s) to Slurm, where 5 were queued" in submit("--until=pack").err
    assert cluster.queue() == first
    cluster.run("tokenizer-wp")
    cluster.set_state("tokenizer-bytes", None)
    submit("--until=pack")
    second = cluster.queue()
    assert "tokenizer-wp" not in second and second["pack-wp"] == first["pack-wp"]
    # These waited for the lost job, and would never have started or would have started too soon.
    assert cluster.waits_for("pack-bytes") == ("afterok", {"tokenizer-bytes"})
    assert "pack-bytes" in cluster.waits_for("outputs-pack")[1]
    for label in ("tokenizer-bytes", "pack-wp", "pack-bytes", "outputs-pack"):
        cluster.run(label)
    assert submit("--until=pack").status == 0 and not cluster.queue()


def test_status_follows_the_queue(cluster, submit, cli, monkeypatch, tmp_path):
    submit("--only=wp", "--set=analysis.likelihood_characters=0")
    assert set(states(cli).values()) == {"pending"}
    cluster.run("tokenizer-wp")
    cluster.set_state("pack-wp", "RUNNING")
    found = states(cli)
    assert [found[f"wp: {name}"] for name in ("tokenizer", "pack")] == ["done", "running"]
    assert found["the report"] == "pending"
    (tmp_path / cluster.flags("pack-wp")["output"]).write_text("oom-kill")
    for label in ("pack-wp", "pretrain-wp-0", "finetune-wp-0"):
        cluster.set_state(label, None)
    found = states(cli)
    assert [found[f"{arm}: topics, seeds 0 and 0"] for arm in ("wp", "bytes")] == [
        "failed",
        "pending",
    ]
    assert re.search(
        r"Failed: wp: pack: Its Slurm job ended .*pack-wp.*log", cli("status", "run").out
    )
    submit("--only=wp", "--set=analysis.likelihood_characters=0")
    assert "failed" not in states(cli).values()
    monkeypatch.setenv("PATH", "")
    assert "squeue does not answer here" in cli("status", "run").err


def test_jobs_of_other_settings_are_neither_joined_nor_run(cluster, submit, capfd):
    submit("--until=tokenizer")
    changed = ("--until=tokenizer", "--set=tokenizer.vocab_size=500")
    refused = submit(*changed)
    assert refused.status == 2 and "scancel 1 2 3" in refused.err
    assert submit(*changed, "--set=executor=local").status == 0
    with pytest.raises(SystemExit, match="2"):
        cluster.run("tokenizer-wp")
    assert "another study since this job was submitted" in capfd.readouterr().err


def test_a_job_whose_input_has_changed_does_not_redo_the_jobs_before_it(cluster, submit, tmp_path):
    submit("--until=pack", "--only=wp")
    cluster.run("tokenizer-wp")
    with (tmp_path / "corpus.txt").open("a") as corpus:
        corpus.write("more\n")
    with pytest.raises(SystemExit, match="2"):
        cluster.run("pack-wp")
    assert [path.parent.name for path in tmp_path.glob("run/artifacts/*/*")] == ["tokenizer"]


def test_a_job_that_finds_no_gpu_fails_and_so_does_a_killed_one(cluster, submit, tmp_path):
    submit("--until=finetune", "--set=hardware.platform=auto")
    for label in ("tokenizer-wp", "pack-wp"):
        cluster.run(label)
    with pytest.raises(SystemExit, match="2"):
        cluster.run("pretrain-wp-0")
    for label in cluster.queue().keys() - {"outputs-finetune"}:
        cluster.set_state(label, None)
    cluster.run("outputs-finetune")
    rows = csv.DictReader((tmp_path / "run/results.csv").read_text().splitlines())
    assert {(row["arm"], row["status"]) for row in rows} == {("wp", "failed"), ("bytes", "failed")}
    errors = {job["name"]: job["error"] for job in run_status(tmp_path / "run")["jobs"]}
    assert "platform is gpu, but JAX runs on cpu" in errors["wp: export"]
    assert errors["bytes: export"] == "Its Slurm job was cancelled."


def test_a_refusal_gives_slurms_reason_and_leaves_no_job_as_failed(cluster, submit, cli):
    (cluster.folder / "refusal").write_text("sbatch: error: invalid partition specified: text")
    refused = submit()
    assert refused.status == 2 and "specified: text. Check executor.cpu" in refused.err
    assert set(states(cli).values()) == {"pending"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ('--set=executor.cpu.partition="a\\ntouch ran"', "not a name that Slurm knows"),
        ("--set=executor=slurn", "Did you mean 'slurm'?"),
        ("--set=executor.finetune.gpus=0", "gpus is 0, but hardware.platform is gpu"),
        ("--set=hardware.fsdp=4", "executor.finetune.gpus is 1"),
        ("--set=hardware.distributed=true", "one node"),
        ("--jobs=2", "Leave out --jobs"),
    ],
)
def test_a_mistake_submits_nothing(cluster, submit, option, message):
    refused = submit(option)
    assert refused.status == 2 and message in refused.err
    assert not cluster.queue()


def test_only_a_job_that_was_warned_of_its_time_limit_queues_itself_again(cluster, submit):
    submit("--until=tokenizer", "--only=wp")
    requeued = cluster.folder / "requeued"
    for status, state, restarts, calls in [
        (143, "RUNNING", 19, "requeue 7\n"),
        (143, "RUNNING", 20, ""),
        (143, "COMPLETING", 0, ""),
        (1, "RUNNING", 0, ""),
        (0, "RUNNING", 0, ""),
    ]:
        requeued.write_text("")
        given = {"STATUS": status, "STATE": state, "SLURM_RESTART_COUNT": restarts}
        environment = os.environ | {"SLURM_JOB_ID": "7"} | {k: str(v) for k, v in given.items()}
        finished = subprocess.run(["bash", cluster.script("tokenizer-wp")], env=environment)
        assert (finished.returncode, requeued.read_text()) == (status, calls)

"""The mock gcloud keeps a pod of two hosts as two folders, and really runs what ssh is given."""

import pytest

GCLOUD = r"""
[[ $1 != storage ]] || exit 0
cd "$POD"
case $4 in
  list)
    printf 'projects/p/locations/zone/nodes/other-pod\tPREEMPTED\n'
    [[ ! -f state ]] || printf 'projects/p/locations/zone/nodes/pod\t%s\n' "$(cat state)" ;;
  create)
    if [[ -f no-capacity ]]; then rm no-capacity && exit 1; fi
    mkdir host0 host1 && echo READY > state ;;
  delete)
    for host in host*; do flock "$host/flaxtok-job/lock" true; done
    rm -r host0 host1 state ;;
  scp) for host in host*; do cp "$5" "$host/${6#pod:}" || exit; done ;;
  ssh) for host in host*; do (cd "$host" && bash -c "${7#--command=}") || exit; done ;;
  *) exit 1 ;;
esac
"""
# Host 1 is JAX's process 0. Each host takes its first ending from $FIRST and later ones from $THEN.
FLAXTOK = r"""
[[ $1 == pretrain ]] || exit 0
host=${PWD%/*} && host=${host##*/}
[[ $host != host1 ]] || { mkdir -p "$4" && touch "$4/metrics.jsonl"; }
[[ -f $POD/ran-$host ]] || { touch "$POD/ran-$host"; eval "${FIRST:-$THEN}"; }
eval "$THEN"
"""
BUCKET = "gs://bucket/my run"
TPU = ("gcloud", "compute", "tpus", "tpu-vm")


@pytest.fixture
def launch(machine):
    machine.mock("gcloud", GCLOUD)
    machine.mock_flaxtok(FLAXTOK)
    for name in ("manifest.json", "config.yaml"):
        (machine.folder / name).touch()
    machine.environment |= {"POD": str(machine.folder), "FLAXTOK_POLL_SECONDS": "0.02"}
    required = "--name pod --zone zone --type v5litepod-16 --version runtime --store ."

    def run(*arguments, **environment):
        places = ["--config", "config.yaml", "--bucket", BUCKET]
        return machine.run("tpu.sh", *required.split(), *places, *arguments, **environment)

    return run


def test_every_host_gets_the_store_and_the_command(machine, launch, awkward):
    finished = launch("--create", "--spot", "--", "--set", awkward)
    assert finished.returncode == 0, finished.stderr
    flags = "pod --accelerator-type=v5litepod-16 --version=runtime --spot --zone=zone --quiet"
    assert machine.calls(*TPU, "create") == [flags.split()]
    assert all("--worker=all" in call for call in machine.calls(*TPU, "ssh"))
    first, second = machine.calls("flaxtok", "pretrain")
    assert first == second
    assert first[-2:] == ["--set", awkward]
    assert {f"pretrain.checkpoint_dir={BUCKET}/checkpoints", "hardware.platform=tpu"} <= set(first)
    assert (machine.folder / "host0" / "flaxtok-job" / first[first.index("--config") + 1]).exists()
    copies = machine.calls("gcloud", "storage", "rsync", "--recursive")
    assert copies[:3] == [[".", f"{BUCKET}/store"], *[[f"{BUCKET}/store", first[0]]] * 2]
    ((*_, exported),) = machine.calls("flaxtok", "export")
    assert [exported, f"{BUCKET}/model"] in copies
    assert not machine.calls(*TPU, "delete")
    assert "billed" in finished.stderr
    assert not list(machine.folder.rglob("ran"))


def test_a_preempted_pod_is_created_again_once_there_is_capacity(machine, launch):
    (machine.folder / "state").write_text("PREEMPTED")
    for host in ("host0", "host1"):
        (machine.folder / host / "flaxtok-job").mkdir(parents=True)
    preempt = (
        '[[ $host == host0 ]] || { touch "$POD/no-capacity"; echo PREEMPTED > "$POD/next"; '
        'mv "$POD/next" "$POD/state"; }; exit 137'
    )
    assert launch("--delete", FIRST=preempt).returncode == 0
    verbs = [call[0] for call in machine.calls(*TPU) if call[0] in ("create", "delete")]
    assert verbs == ["delete", "create", "delete", "create", "create", "delete"]
    assert all(call[0] == "pod" for call in machine.calls(*TPU, "delete"))
    assert len(machine.calls("flaxtok", "pretrain")) == 4


@pytest.mark.parametrize(
    ("first", "then", "status", "starts"),
    [("exit 143", "", 0, 2), ("exit 1", "", 0, 2), ("", "exit 1", 1, 3), ("", "exit 2", 2, 1)],
)
def test_a_stopped_run_is_restarted_within_reason(machine, launch, first, then, status, starts):
    finished = launch(FIRST=first, THEN=f"echo the cause; {then}")
    assert finished.returncode == status
    assert len(machine.calls("flaxtok", "pretrain")) == 2 * starts
    assert ("the cause" in finished.stderr) or status == 0


def test_a_running_job_is_watched_and_not_started_twice(machine, launch):
    wait = "for _ in {1..3000}; do [[ ! -f $POD/go ]] || break; sleep 0.01; done"
    lose_the_watcher = '[[ $4 != list || ! -f $POD/ran-host1 ]] || kill "$(cat "$POD/watcher")"\n'
    note_the_watcher = '[[ $4 != create ]] || echo $PPID > "$POD/watcher"\n'
    machine.mock("gcloud", note_the_watcher + lose_the_watcher + GCLOUD)
    assert launch(THEN=wait).returncode != 0
    machine.mock("gcloud", GCLOUD)
    assert "another --bucket" in launch("--bucket", "gs://other").stderr
    machine.mock("gcloud", GCLOUD + '[[ $4 != ssh ]] || touch "$POD/go"')
    assert launch().returncode == 0
    assert len(machine.calls("flaxtok", "pretrain")) == 2


def test_a_first_refusal_to_create_is_not_retried(machine, launch):
    (machine.folder / "no-capacity").touch()
    assert launch().returncode == 2
    assert len(machine.calls(*TPU, "create")) == 1


def test_a_dry_run_calls_nothing(machine, launch):
    finished = launch("--dry-run")
    assert finished.returncode == 0
    assert all(f"tpu-vm {verb} " in finished.stdout for verb in ("create", "scp", "ssh"))
    assert not machine.calls()


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--bucket", "/local", "gs://"),
        ("--config", "none.yaml", "no such file"),
        ("--store", "bin", "flaxtok pack"),
        ("--zone", "", "needs a value"),
    ],
)
def test_a_mistake_stops_before_any_call(machine, launch, flag, value, message):
    assert message in launch(flag, value).stderr
    assert not machine.calls()


def test_a_pod_is_not_created_without_the_key_in_the_agent(machine, launch):
    machine.mock("ssh-add", "exit 1")
    refused = launch()
    assert refused.returncode == 2 and "ssh-add" in refused.stderr
    assert not machine.calls("gcloud")
    assert launch("--type", "v4-8").returncode == 0
    machine.mock("ssh-add")
    assert launch().returncode == 0


def test_a_tpu_that_is_given_up_is_deleted_if_that_was_asked_for(machine, launch):
    machine.mock("gcloud", "[[ $4 != scp ]] || exit 1" + GCLOUD)
    assert "is billed" in launch().stderr
    assert not machine.calls(*TPU, "delete")
    finished = launch("--delete")
    assert finished.returncode == 1 and "was deleted" in finished.stderr
    assert not (machine.folder / "state").exists()

import shlex
import shutil
import subprocess

import pytest

from tests.conftest import ROOT

SCRIPTS = sorted(path.name for path in (ROOT / "scripts").glob("*.sh"))


def test_the_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        pytest.skip("needs shellcheck")
    command = ["shellcheck", "--external-sources", *(f"scripts/{name}" for name in SCRIPTS)]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout


@pytest.mark.parametrize("script", [name for name in SCRIPTS if name != "common.sh"])
def test_each_script_explains_itself(machine, script):
    asked = machine.run(script, "--help")
    assert asked.returncode == 0
    assert "--dry-run" in asked.stdout
    assert machine.run(script).returncode == 2
    assert machine.run(script, "--no-such-flag").returncode == 2


@pytest.mark.parametrize(("hardware", "extra"), [("cpu", ""), ("cuda", "[cuda]"), ("tpu", "[tpu]")])
def test_setup_installs_the_clone_and_not_a_name(machine, hardware, extra):
    machine.mock("python3")
    planned = map(shlex.split, machine.run("setup.sh", "--dry-run", hardware).stdout.splitlines())
    assert next(planned) == ["python3", "-m", "venv", f"{machine.clone}/.venv"]
    assert next(planned)[-2:] == ["--editable", f"{machine.clone}{extra}"]
    assert not machine.calls("python3", "-m")


@pytest.mark.parametrize(
    ("gpu", "extra"),
    [("580.65.06, 9.0", "cuda"), ("550.54.15, 8.0", "cuda12"), ("580.65.06, 7.0", "cuda12")],
)
def test_setup_pins_versions_and_takes_the_cuda_that_the_machine_can_run(machine, gpu, extra):
    machine.mock("python3")
    machine.mock("nvidia-smi", f"echo '{gpu}'")
    install = shlex.split(machine.run("setup.sh", "--dry-run", "cuda").stdout.splitlines()[1])
    assert install[-1] == f"{machine.clone}[{extra}]"
    assert f"{machine.clone}/constraints.txt" in install


def test_setup_fetches_a_python_where_the_machine_has_an_old_one(machine):
    machine.mock("python3", "exit 1")
    assert "--python 3.12" in machine.run("setup.sh", "--dry-run", "tpu").stdout


def test_a_gpu_run_keeps_its_arguments_and_exit_status(machine, awkward):
    machine.mock_flaxtok("exit 143")
    assert "NVIDIA driver" in machine.run("gpu.sh", "run").stderr
    machine.mock("nvidia-smi")
    assert machine.run("gpu.sh", "run", awkward).returncode == 143
    assert machine.calls("flaxtok") == [["run", awkward, "--set", "hardware.platform=gpu"]]


def test_a_gpu_dry_run_installs_first_and_does_nothing(machine):
    machine.mock("sudo")
    planned = machine.run("gpu.sh", "--dry-run", "--service", "run", "study.yaml").stdout
    assert shlex.split(planned.splitlines()[0]) == [f"{machine.clone}/scripts/setup.sh", "cuda"]
    assert "systemctl enable --now flaxtok-job" in planned
    assert not machine.calls()


def test_the_service_runs_the_same_command_from_the_same_folder(machine, awkward):
    machine.mock_flaxtok('touch "started-with-$FLAXTOK_DATA-$FLAXTOK_WANDB"')
    machine.mock("nvidia-smi")
    machine.mock("systemctl", "exit 3")
    machine.mock("sudo", '[[ $1 != tee ]] || cat > "${2##*/}"')
    variables = {"FLAXTOK_DATA": "data", "FLAXTOK_WANDB": "project"}
    assert machine.run("gpu.sh", "--service", "run", awkward, **variables).returncode == 0
    assert machine.calls("sudo", "systemctl")[-1] == ["enable", "--now", "flaxtok-job"]
    unit = (machine.folder / "flaxtok-job.service").read_text()
    assert "ExecStart=/bin/sh /etc/flaxtok-job.sh" in unit
    job = ["sh", machine.folder / "flaxtok-job.sh"]
    subprocess.run(job, cwd=machine.clone, env=machine.environment, check=True)
    assert machine.calls("flaxtok") == [["run", awkward, "--set", "hardware.platform=gpu"]]
    assert (machine.folder / "started-with-data-project").exists()
    machine.mock("systemctl")
    assert "is running" in machine.run("gpu.sh", "--service", "run", "other").stderr

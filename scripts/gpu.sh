#!/usr/bin/env bash
# Runs a flaxtok command on all GPUs of this machine, after installing flaxtok if need be.
#
#   scripts/gpu.sh [--dry-run] [--service] run STUDY --out DIR [flaxtok's options]
#
#   --service   Run as the systemd service flaxtok-job (needs sudo). It outlives your login, saves
#               when the VM is shut down, and resumes whenever the VM starts again.
#   --dry-run   Print the commands and change nothing.
set -eo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

service=false
while [[ $1 == -* ]]; do
  case $1 in
    --dry-run) dry_run=true ;;
    --service) service=true ;;
    -h | --help) usage ;;
    *) die "unknown option '$1'. See $0 --help." ;;
  esac
  shift
done
(($#)) || die "give a flaxtok command, such as: run study.yaml --out runs/study"
need_program nvidia-smi "Install the NVIDIA driver, or start from a VM image that has it."

flaxtok=$(flaxtok_program)
has_cuda_plugin() { compgen -G "$root/.venv/lib/*/site-packages/jax_cuda*" >/dev/null; }
[[ -n $FLAXTOK ]] || has_cuda_plugin || run "$root/scripts/setup.sh" cuda
job=("$flaxtok" "$@" --set hardware.platform=gpu)

if ! $service; then
  run exec "${job[@]}"
  exit
fi

write_as_root() {
  if $dry_run; then
    printf "sudo tee %s <<'END'\n%s\nEND\n" "$1" "$2"
  else
    printf '%s\n' "$2" | sudo tee "$1" >/dev/null
  fi
}

need_program systemctl "Leave out --service."
if ! $dry_run && systemctl is-active --quiet flaxtok-job; then
  die "flaxtok-job is running. Stop it first: sudo systemctl stop flaxtok-job"
fi
# A service does not inherit this shell's variables.
for variable in FLAXTOK_DATA FLAXTOK_WANDB; do
  [[ -z ${!variable} ]] || job=(env "$variable=${!variable}" "${job[@]}")
done
# The command lives in a file of its own because systemd has other quoting rules than the shell.
write_as_root /etc/flaxtok-job.sh "$(quoted cd "$PWD") && $(quoted exec "${job[@]}")"
write_as_root /etc/systemd/system/flaxtok-job.service "[Unit]
Description=flaxtok job
Wants=network-online.target
After=network-online.target remote-fs.target

[Service]
User=$(id -un)
ExecStart=/bin/sh /etc/flaxtok-job.sh
KillMode=mixed
SuccessExitStatus=143

[Install]
WantedBy=multi-user.target"
run sudo systemctl daemon-reload
run sudo systemctl enable --now flaxtok-job
say "Follow it with: journalctl --unit=flaxtok-job --follow"
say "End it with: sudo systemctl disable --now flaxtok-job"

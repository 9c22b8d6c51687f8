#!/usr/bin/env bash
# Installs this clone of flaxtok into its .venv, with JAX for the given hardware.
#
#   scripts/setup.sh [--dry-run] cpu|cuda|cuda12|tpu
#
# `cuda` is CUDA 13, or CUDA 12 if this machine's driver or GPU is too old for that.
set -eo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

hardware=''
for argument in "$@"; do
  case $argument in
    --dry-run) dry_run=true ;;
    -h | --help) usage ;;
    cpu | cuda | cuda12 | tpu) hardware=$argument ;;
    *) die "unknown argument '$argument'. Choose from: cpu, cuda, cuda12, tpu." ;;
  esac
done
[[ -n $hardware ]] || die "name the hardware: cpu, cuda or tpu."

make_environment() {
  local python
  for python in python3 python3.13 python3.12 python3.11; do
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      run "$python" -m venv "$root/.venv"
      return
    fi
  done
  say "Found no Python 3.11 or later that can make an environment. Fetching one with uv."
  run python3 -m pip install --quiet --upgrade --target "$root/build/uv" uv
  run "$root/build/uv/bin/uv" venv --seed --allow-existing --python 3.12 "$root/.venv"
}

# CUDA 13 needs driver 580 and compute capability 7.5.
is_too_old_for_cuda13() {
  nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
    awk -F ', ' '$1 + 0 && ($1 + 0 < 580 || $2 + 0 < 7.5) { old = 1 } END { exit !old }'
}

if [[ $hardware == cuda ]] && is_too_old_for_cuda13; then hardware=cuda12; fi
[[ -x $root/.venv/bin/pip ]] || make_environment
package=$root
[[ $hardware == cpu ]] || package+="[$hardware]"
run "$root/.venv/bin/python" -m pip install --quiet --constraint "$root/constraints.txt" \
  --editable "$package"
# On a pod, listing the devices would wait for every other host to finish installing.
[[ $hardware == tpu ]] || run "$root/.venv/bin/flaxtok" doctor

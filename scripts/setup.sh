#!/usr/bin/env bash
# Installs this clone of flaxtok into its .venv, with JAX for the given hardware.
#
#   scripts/setup.sh [--dry-run] cpu|cuda|tpu
set -eo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

hardware=''
for argument in "$@"; do
  case $argument in
    --dry-run) dry_run=true ;;
    -h | --help) usage ;;
    cpu | cuda | tpu) hardware=$argument ;;
    *) die "unknown argument '$argument'. Choose from: cpu, cuda, tpu." ;;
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

[[ -x $root/.venv/bin/pip ]] || make_environment
package=$root
[[ $hardware == cpu ]] || package+="[$hardware]"
run "$root/.venv/bin/python" -m pip install --quiet --editable "$package"
# On a pod, listing the devices would wait for every other host to finish installing.
[[ $hardware == tpu ]] || run "$root/.venv/bin/flaxtok" doctor

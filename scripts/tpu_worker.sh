#!/usr/bin/env bash
# What tpu.sh runs on each host of a TPU.
#
#   tpu_worker.sh [--dry-run] prepare BUCKET STORE    Install flaxtok and copy the store.
#   tpu_worker.sh [--dry-run] start BUCKET STORE ...  Train in the background.
#   tpu_worker.sh [--dry-run] status BUCKET           Report on it, and copy its logs to the bucket.
set -eo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

[[ $1 != --dry-run ]] || { dry_run=true && shift; }
[[ $1 != -h && $1 != --help ]] || usage
action=$1 bucket=$2 store=$3
cd "$root"
flaxtok=$(flaxtok_program)
# One TPU may serve several runs in turn, so each bucket and store has a folder of its own.
checksum() { cksum <<<"$1" | cut -d ' ' -f 1; }
out=runs/$(checksum "$bucket")
local_store=stores/$(checksum "$store")

# Only the host that JAX numbers 0 writes the run's folder, and it need not be worker 0.
is_writer() { [[ -f $out/metrics.jsonl ]]; }

# Each TPU gets its own folder, as one made after a preemption lacks the earlier metrics.
copy_logs() { run gcloud storage rsync --recursive "$out" "$bucket/logs/$(cat created)"; }

train() {
  run "$flaxtok" pretrain "$local_store" --out "$out" --config ../flaxtok-job.yaml \
    --set hardware.platform=tpu --set hardware.distributed=true \
    --set "pretrain.checkpoint_dir=$bucket/checkpoints" "$@" || return
  is_writer || return 0
  copy_logs && run "$flaxtok" export "$out" --out "$out-model" &&
    run gcloud storage rsync --recursive "$out-model" "$bucket/model"
}

case $action in
  prepare)
    [[ -n $FLAXTOK ]] || run scripts/setup.sh tpu
    run mkdir -p "$local_store"
    run gcloud storage rsync --recursive "$store" "$local_store"
    ;;
  start)
    if $dry_run; then train "${@:4}" && exit; fi
    # The background job inherits the lock, which so lasts exactly as long as the job does.
    exec 9>lock
    flock --nonblock 9 || die "a job is already running on this host."
    rm -f exit-status
    printf '%s\n' "$bucket" >bucket
    [[ -f created ]] || date -u +%Y%m%dT%H%M%SZ >created
    trap '' HUP
    (
      set +e
      train "${@:4}"
      echo $? >exit-status
    ) </dev/null >>log 2>&1 &
    ;;
  status)
    if flock --nonblock lock true; then
      echo "state: $(cat exit-status 2>/dev/null || echo idle)"
    elif [[ $(cat bucket) != "$bucket" ]]; then
      echo "state: busy"
    else
      echo "state: running"
      if is_writer; then
        echo "log: $(tail -n 1 log)"
        copy_logs >/dev/null 2>&1 || true
      fi
    fi
    ;;
  *) die "unknown action '$action'. Choose from: prepare, start, status." ;;
esac

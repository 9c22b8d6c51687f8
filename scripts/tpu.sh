#!/usr/bin/env bash
# Pretrains on a TPU VM or pod, and creates it again after each preemption. Run it where gcloud is
# logged in. Training goes on if this script stops, and the same command takes up the watch again.
#
#   scripts/tpu.sh --name NAME --zone ZONE --type TYPE --version RUNTIME \
#     --store PACKED --config FILE --bucket gs://BUCKET/RUN [options] [-- flaxtok's options]
#
#   --store PACKED   The output of `flaxtok pack`: a local folder or a gs:// copy of one.
#   --config FILE    YAML with the model and pretrain keys.
#   --bucket URL     Receives checkpoints/, logs/ and, at the end, model/.
#   --create FLAG    A further flag for `gcloud compute tpus tpu-vm create`, such as --spot.
#                    Repeatable.
#   --delete         Delete the TPU when the run has finished, or has failed for good.
#   --dry-run        Print the commands of an unbroken run and change nothing.
set -eo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

poll_seconds=${FLAXTOK_POLL_SECONDS:-60}
most_failures=3
name='' zone='' type='' version='' store='' config='' bucket='' delete=false create_flags=()
while (($#)); do
  case $1 in
    --name | --zone | --type | --version | --store | --config | --bucket)
      need_value "$@" && printf -v "${1#--}" %s "$2" && shift ;;
    --create) need_value "$@" && create_flags+=("$2") && shift ;;
    --delete) delete=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) usage ;;
    --) shift && break ;;
    *) die "unknown option '$1'. See $0 --help." ;;
  esac
  shift
done
options=("$@")
for option in name zone type version store config bucket; do
  need_value "--$option" "${!option}"
done
bucket=${bucket%/}
[[ $bucket == gs://?* ]] || die "--bucket must start with gs://, since the hosts share no disk."
[[ -f $config ]] || die "$config: no such file."
[[ $store == gs://?* || -f $store/manifest.json ]] || die "$store is not the output of flaxtok pack."
need_program gcloud "Install the Google Cloud CLI."

# gcloud copies to several hosts only if its key is in the SSH agent, and says so once the pod is
# billed. A type of up to 8, such as v4-8, may be a single host.
key=~/.ssh/google_compute_engine
if ! $dry_run && [[ $type =~ -([0-9]+)$ ]] && ((10#${BASH_REMATCH[1]} > 8)) &&
  command -v ssh-add >/dev/null && ! ssh-add -T "$key.pub" 2>/dev/null; then
  die "a pod needs gcloud's key in the SSH agent. Run: eval \"\$(ssh-agent)\" && ssh-add $key" \
    "(gcloud compute config-ssh makes the key, if you have none)."
fi

tpu() { run gcloud compute tpus tpu-vm "$@" "--zone=$zone" --quiet; }
on_all_hosts() { tpu ssh "$name" --worker=all "--command=$1"; }
worker() { quoted bash flaxtok-job/scripts/tpu_worker.sh "$1" "$bucket" "${@:2}"; }
create() { tpu create "$name" "--accelerator-type=$type" "--version=$version" "${create_flags[@]}"; }

# Prints nothing where the TPU does not exist. Unlike `describe`, it fails only if gcloud does.
state() {
  tpu list '--format=value(name,state)' |
    awk -v name="$name" '{ sub(".*/", "", $1) } $1 == name { print $2 }'
}

# Every host installs and copies the store before any starts, or the first would time out waiting.
launch() {
  tpu scp "$scratch/flaxtok-job.tar.gz" "$name:" --worker=all &&
    tpu scp "$config" "$name:flaxtok-job.yaml" --worker=all &&
    on_all_hosts "mkdir -p flaxtok-job && tar -xzf flaxtok-job.tar.gz -C flaxtok-job" &&
    on_all_hosts "$(worker prepare "$store")" &&
    on_all_hosts "$(worker start "$store" "${options[@]}")"
}

finish() {
  if $delete; then
    tpu delete "$name"
  else
    say "The TPU is billed until you run: $(quoted gcloud compute tpus tpu-vm delete "$name" "--zone=$zone")"
  fi
  $dry_run || say "Finished. The model is in $bucket/model."
  exit
}

give_up() {
  on_all_hosts "tail -n 20 flaxtok-job/log" >&2 || true
  if $delete && tpu delete "$name"; then
    say "Error: $2 The TPU $name was deleted. Any checkpoints are in $bucket."
  else
    say "Error: $2 The TPU $name still exists, and is billed."
  fi
  exit "$1"
}

count_failure() { ((++failures < most_failures)) || give_up 1 "the run failed $failures times."; }

# Acts on what the hosts report: "state: running", "state: idle", "state: busy" or an exit status.
supervise() {
  local reports
  if ! reports=$(on_all_hosts "$status_command"); then
    say "Could not reach every host. Trying again."
    $launched || count_failure
  elif [[ $reports == *"state: busy"* ]]; then
    die "$name is running a job with another --bucket. Choose another --name."
  elif [[ $reports == *"state: running"* ]]; then
    launched=true
    grep -m 1 '^log: ' <<<"$reports" >&2 || true
  elif ! $launched; then
    say "Starting on every host."
    if launch; then launched=true; else count_failure; fi
  elif [[ $(grep '^state: ' <<<"$reports" | sort -u) == "state: 0" ]]; then
    finish
  elif grep -qx 'state: 2' <<<"$reports"; then
    give_up 2 "flaxtok refused the settings or the data."
  else
    # A save on SIGTERM, or a host that was restarted for maintenance, is no fault of the run.
    grep -qxE 'state: (143|idle)' <<<"$reports" || count_failure
    launched=false
  fi
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
run tar -czf "$scratch/flaxtok-job.tar.gz" -C "$root" --exclude=__pycache__ \
  pyproject.toml constraints.txt README.md flaxtok configs scripts
if [[ $store != gs://* ]]; then
  run gcloud storage rsync --recursive "$store" "$bucket/store"
  store=$bucket/store
fi
status_command="if test -f flaxtok-job/bucket; then $(worker status); else echo state: idle; fi"

if $dry_run; then
  create && launch && on_all_hosts "$status_command" && finish
fi

launched=false failures=0 existed=false
while true; do
  if ! current=$(state); then
    $existed || die "gcloud could not list the TPUs of $zone."
    current=UNKNOWN
  fi
  case $current in
    '')
      launched=false failures=0
      # Once these flags have worked, a refusal means that there is no capacity yet.
      if create; then existed=true && continue; fi
      $existed || die "gcloud could not create $name."
      ;;
    PREEMPTED | TERMINATED)
      say "$name is $current. Creating it again."
      if tpu delete "$name"; then existed=true && continue; fi
      ;;
    STOPPED) die "$name is stopped. Start or delete it, then run this again." ;;
    READY) supervise ;;
    *) say "$name is $current. Waiting." ;;
  esac
  existed=true
  sleep "$poll_seconds"
done

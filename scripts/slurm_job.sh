#!/usr/bin/env bash
# The batch script that slurm.sh submits. It runs a command and, if that saved and stopped ahead of
# the time limit, queues the job again. Slurm runs a copy of this file, so it sources nothing.
#
#   slurm_job.sh [--dry-run] ARM_COUNT [ARM...] COMMAND...
#
# With arms, task N of the job array adds `--only` and the Nth arm to the command.
set -o pipefail

launcher=(srun)
if [[ $1 == --dry-run ]]; then
  launcher=(printf '%q ' srun)
  shift
fi
if [[ ! $1 =~ ^[0-9]+$ ]]; then
  sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"
  [[ $1 == -h || $1 == --help ]] || exit 2
  exit
fi
arms=("${@:2:$1}")
command=("${@:$1+2}")
((${#arms[@]} == 0)) || command+=("--only=${arms[${SLURM_ARRAY_TASK_ID:-0}]}")
# Some Slurm releases do not hand this from sbatch to srun.
[[ -z $SLURM_CPUS_PER_TASK ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# The warning before the time limit spares this shell. Cancellation and preemption do not.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM
"${launcher[@]}" "${command[@]}"
status=$?
if ((status == 143)) && ! $ended_by_slurm; then
  if ((SECONDS < 60)); then
    echo "Error: stopped within a minute of starting. Ask for a longer --time." >&2
  else
    # One task of an array has the id of the whole array, which would requeue all of its tasks.
    job=$SLURM_JOB_ID
    [[ -z $SLURM_ARRAY_JOB_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    scontrol requeue "$job"
  fi
fi
exit "$status"

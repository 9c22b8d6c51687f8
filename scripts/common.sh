# shellcheck shell=bash
# What the launch scripts share. It is sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dry_run=false

say() { printf '%s\n' "$*" >&2; }

die() {
  say "Error: $*"
  exit 2
}

# Prints the comment that opens the running script.
usage() {
  sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"
  exit
}

need_value() { [[ -n $2 ]] || die "$1 needs a value. See $0 --help."; }

need_program() { $dry_run || command -v "$1" >/dev/null || die "$1 is not installed. $2"; }

# Prints the arguments so that a shell reads them back unchanged.
quoted() {
  local word line='' plain='^[A-Za-z0-9_@%+=:,./-]+$' apostrophe="'\\''"
  for word in "$@"; do
    [[ $word =~ $plain ]] || word="'${word//\'/"$apostrophe"}'"
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

# Runs a command; under --dry-run, only prints it.
run() { if $dry_run; then quoted "$@"; else "$@"; fi; }

# Prints the flaxtok to launch: $FLAXTOK, or the one that setup.sh installs.
flaxtok_program() { printf '%s\n' "${FLAXTOK:-$root/.venv/bin/flaxtok}"; }

# shellcheck shell=bash
# What the launch scripts share. Sourcing it handles --help and --dry-run, and leaves the caller's
# other arguments in "$@".
#
# Everything here must work in macOS's Bash 3.2, where `set -u` rejects empty arrays.
set -eo pipefail

repo=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$repo/.venv
python=$venv/bin/python
stamps=$venv/.installed # One file for each install that ran to its end.
installer=with_pip

fail() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# Prints its arguments as one line that any POSIX shell splits back into the same arguments.
quote() {
  local word line='' mark="'" escaped_mark="'\"'\"'" plain='^[[:alnum:]_@%+=:,./-]+$'
  for word in "$@"; do
    [[ $word =~ $plain ]] || word=$mark${word//$mark/$escaped_mark}$mark
    line="$line $word"
  done
  printf '%s\n' "${line# }"
}

# Runs a command, or prints it in a dry run.
run() {
  if $dry_run; then quote "$@"; else "$@"; fi
}

# need COMMAND ADVICE. A dry run needs nothing, so that it can be read on any machine.
need() {
  $dry_run || command -v "$1" >/dev/null || fail "$1 not found. $2"
}

# Debian ships Python without ensurepip, and such a Python cannot fill a virtual environment.
is_usable_python() {
  "$1" -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null
}

find_python() {
  local name candidates=(python3 python3.11 python3.12 python3.13 python3.14 python)
  [[ -z $PYTHON ]] || candidates=("$PYTHON")
  for name in "${candidates[@]}"; do
    if is_usable_python "$name"; then
      echo "$name"
      return
    fi
  done
  fail "no Python 3.11 to 3.14 with venv support among: ${candidates[*]}.
Install one (on Debian or Ubuntu, with python3-venv), or set PYTHON to its path."
}

# Most of what is installed is never imported, so Python may compile the rest as it goes.
with_pip() {
  run "$python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# Far quicker, but it reads none of pip's settings. Where it fails, pip has a try.
with_uv() {
  [[ -x $venv/bin/uv ]] || with_pip uv
  run "$python" -m uv pip install --quiet --no-cache "$@" || with_pip "$@"
}

# install_once NAME PIP_ARGUMENTS... The pins go along, so that no addition can move them.
# It installs with pip, unless `installer` is with_uv.
install_once() {
  local name=$1
  shift
  [[ $stale == true || ! -e $stamps/$name ]] || return 0
  $dry_run || echo "Installing $name into $venv. The first time takes a few minutes." >&2
  "$installer" -r "$repo/requirements.txt" "$@"
  $dry_run || { mkdir -p "$stamps" && echo "$fingerprint" >"$stamps/$name"; }
}

# Makes .venv and installs the pinned requirements and the package, unless they are current.
set_up() {
  local interpreter
  # The path counts because an editable install points at it.
  fingerprint="$repo $(cat "$repo/pyproject.toml" "$repo"/requirements*.txt | cksum)"
  stale=false
  if [[ ! -x $python || $(cat "$stamps/ppvae-jax" 2>/dev/null) != "$fingerprint" ]]; then
    stale=true
    if ! is_usable_python "$python"; then
      interpreter=$(find_python)
      run "$interpreter" -m venv --clear --without-pip "$venv"
    fi
    run rm -rf "$stamps"
    # A step of its own, so that an environment whose making was cut off gets pip too.
    if $dry_run; then quote "$python" -m ensurepip; else "$python" -m ensurepip >/dev/null; fi
  fi
  install_once ppvae-jax -e "$repo"
}

# Sets `config`, and `job` to the main job's command with the given flags.
# --config moves to the front, because ml_collections reads overrides only after it.
build_job() {
  local flags=()
  config=$repo/configs/yelp.py
  while (($#)); do
    case $1 in
      --config=*) config=${1#*=} ;;
      --config) shift && config=$1 ;;
      *) flags+=("$1") ;;
    esac
    [[ -n $config ]] || fail "--config needs a file, such as --config=configs/yelp.py."
    shift
  done
  # shellcheck disable=SC2034  # The calling script runs it.
  job=("$python" -m ppvae_jax.main "--config=$config" "${flags[@]}")
}

dry_run=false
arguments=()
for argument in "$@"; do
  case $argument in
    --dry-run) dry_run=true ;;
    -h | --help)
      sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" # The comment at the top of the calling script.
      exit
      ;;
    *) arguments+=("$argument") ;;
  esac
done
set -- "${arguments[@]}"

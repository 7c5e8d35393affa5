#!/usr/bin/env bash
# Usage: launch/tpu_host.sh [--dry-run] install | run ID [JOB_FLAG ...] | stop
#
# The half of launch/tpu.sh that runs on each host of a TPU. Its log is ~/.ppvae-jax/log.
source "$(dirname -- "$0")/common.sh"

state=$HOME/.ppvae-jax
lock=$state/lock # The job holds it, so it is free the moment the job ends, however it ends.

install() {
  # The TPU images' Python is older than 3.11. uv fetches a newer one without root.
  if ! is_usable_python "$python"; then
    run python3 -m pip install --quiet --upgrade --target "$state/uv" uv
    run "$state/uv/bin/uv" venv --clear --managed-python --python 3.11 "$venv"
  fi
  set_up
  install_once tpu -e "${repo}[tpu]"
}

# Waits for the job, and leaves its process id for `stop` and its exit status for `follow`.
supervise() {
  local status=0
  PYTHONUNBUFFERED=1 "${job[@]}" &
  echo $! >"$state/pid"
  wait $! || status=$?
  echo "$status" >"$state/status"
}

# start ID. Does nothing if this job is running, or if the run with this id has been and gone.
start() {
  [[ -e $stamps/tpu ]] || fail "the install did not finish. Use launch/tpu.sh install again."
  mkdir -p "$state"
  exec 9>"$lock"
  if ! flock -n 9; then
    [[ $(cat "$state/command") == "$(quote "${job[@]}")" ]] ||
      fail "a job with other flags is running. Wait for it, or use launch/tpu.sh stop."
    echo "The job is already running; following its log." >&2
  elif [[ $(cat "$state/id" 2>/dev/null) != "$1" ]]; then
    rm -f "$state/pid" "$state/status"
    quote "${job[@]}" >"$state/command"
    : >"$state/log"
    # In its own process group, deaf to hang-ups and off the terminal, it outlives the connection.
    set -m
    (trap '' HUP && supervise) </dev/null >>"$state/log" 2>&1 &
    disown
    set +m
  fi
  echo "$1" >"$state/id"
  exec 9>&-
}

# Prints the log until the job ends, then exits as the job did.
follow() {
  flock "$lock" true >/dev/null 2>&1 &
  tail -n +1 -f -s 0.1 --pid=$! "$state/log"
  exit "$(cat "$state/status" || echo 1)"
}

stop() {
  if [[ ! -e $lock ]] || flock -n "$lock" true; then
    echo "No job is running." >&2
  else
    run kill -TERM "$(cat "$state/pid")"
    run flock "$lock" true # Waits until it has saved.
  fi
}

cd "$repo" || exit
case $1 in
  install) install ;;
  run)
    [[ -n $2 ]] || fail "run needs an id. Use launch/tpu.sh run, which supplies one."
    build_job "${@:3}" --distributed
    if $dry_run; then quote "${job[@]}" && exit; fi
    start "$2"
    follow
    ;;
  stop) stop ;;
  *) fail "the first argument must be install, run or stop. See --help." ;;
esac

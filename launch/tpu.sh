#!/usr/bin/env bash
# Usage: launch/tpu.sh [--dry-run] COMMAND NAME [--zone=ZONE] [--project=PROJECT] [FLAG ...]
#
# Runs the main job on the Cloud TPU VM or pod called NAME. Zone and project default to gcloud's.
#
#   create    make it: a v5litepod-8, unless --accelerator-type=TYPE and --version=IMAGE say
#             otherwise. Other flags, such as --spot, go to gcloud
#   install   copy this checkout to every host, and set up Python and JAX there
#   run       start the job on every host with the given flags, and follow its log. The job outlives
#             the connection, and the same command attaches again. A pod needs --workdir=gs://...
#   stop      make the job save and exit
#   delete    delete it, with its disks. Other flags, such as --quiet, go to gcloud
source "$(dirname -- "$0")/common.sh"

action=$1
name=$2
case $action in
  create | install | run | stop | delete) ;;
  *) fail "the first argument must be create, install, run, stop or delete. See --help." ;;
esac
[[ $name == [a-z]* ]] || fail "$action needs the TPU's name, as in: launch/tpu.sh $action my-tpu"
shift 2

location=()
flags=()
for argument in "$@"; do
  case $argument in
    --zone=* | --project=*) location+=("$argument") ;;
    --zone | --project | --accelerator-type | --version | --workdir)
      fail "write $argument=VALUE, with an equals sign."
      ;;
    *) flags+=("$argument") ;;
  esac
done
if [[ $action == install || $action == stop ]] && ((${#flags[@]})); then
  fail "$action takes only --zone and --project, not ${flags[0]}."
fi
need gcloud "Install the Google Cloud CLI, then run: gcloud auth login"

# Both are relative to a host's home folder.
checkout=ppvae-jax
host_script=$checkout/launch/tpu_host.sh

tpu_vm() {
  run gcloud compute tpus tpu-vm "$@" "${location[@]}"
}

on_every_host() {
  tpu_vm ssh "$name" --worker=all --command="$1"
}

call_host_script() {
  local advice="tpu.sh: nothing is installed here yet. Use launch/tpu.sh install."
  on_every_host "[ -e $host_script ] || { echo $advice >&2; exit 2; }; $host_script $(quote "$@")"
}

# has_flag PREFIX
has_flag() {
  local flag
  for flag in "${flags[@]}"; do
    if [[ $flag == "$1"* ]]; then return; fi
  done
  return 1
}

create() {
  has_flag --accelerator-type= || flags+=(--accelerator-type=v5litepod-8)
  if ! has_flag --version=; then
    has_flag --accelerator-type=v5litepod- || fail "this type of TPU needs --version=IMAGE.
List the images with: gcloud compute tpus tpu-vm versions list"
    flags+=(--version=v2-alpha-tpuv5-lite)
  fi
  tpu_vm create "$name" "${flags[@]}"
}

install() {
  scratch=TEMPORARY_FOLDER
  if ! $dry_run; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
  fi
  # COPYFILE_DISABLE keeps macOS's tar from adding a "._" file beside each real one.
  run env COPYFILE_DISABLE=1 tar -czf "$scratch/$checkout.tgz" -C "$repo" --exclude=./.git \
    --exclude=./.venv --exclude=./runs --exclude='.*_cache' --exclude=__pycache__ .
  tpu_vm scp "$scratch/$checkout.tgz" "$name:" --worker=all
  on_every_host "mkdir -p $checkout && tar -xzf $checkout.tgz -C $checkout && $host_script install"
}

start() {
  local hosts
  if ! $dry_run && ! has_flag --workdir=gs://; then
    hosts=$(tpu_vm describe "$name" --format='value(networkEndpoints.len())')
    [[ $hosts == 1 ]] || fail "$name has $hosts hosts, which need --workdir=gs://BUCKET/DIR."
  fi
  # gcloud repeats a command whose connection dropped. The id tells a repeat from a new run.
  call_host_script run "$(date +%s)-$$" "${flags[@]}"
}

case $action in
  create) create ;;
  install) install ;;
  run) start ;;
  stop) call_host_script stop ;;
  delete) tpu_vm delete "$name" "${flags[@]}" ;;
esac

#!/usr/bin/env bash
# Usage: launch/test.sh [--dry-run] [--quick] [--torch] [--browser] [--uv] [PYTEST_ARGUMENT ...]
#
# Sets up .venv with the development tools, then runs ruff, mypy, the import rule, shellcheck and
# the tests, from the repository's root. It stops at the first that fails, but mypy runs beside
# the tests.
#
#   --quick    leave out mypy, and the slower tests, such as those of whole commands
#   --torch    also install PyTorch and transformers, without which the tests against them are skipped
#   --browser  also install Chromium, without which the page's test is skipped. If it is missing,
#              this needs root and Debian's apt-get
#   --uv       install with uv, which is quicker, but reads none of pip's settings
source "$(dirname -- "$0")/common.sh"

pytorch=torch==2.13.0

install_browser() {
  if command -v chromium >/dev/null && command -v chromedriver >/dev/null; then return; fi
  export DEBIAN_FRONTEND=noninteractive
  run apt-get update -qq
  run apt-get install -qq --no-install-recommends chromium chromium-driver
}

# pip picks PyTorch's wheel: its settings may lead to a build for the CPU, which is far smaller.
# shellcheck disable=SC2329  # install_once calls it.
with_uv_and_pips_torch() {
  run "$python" -m pip download --quiet --disable-pip-version-check --no-deps --dest "$venv/wheels" "$pytorch"
  with_uv --find-links "$venv/wheels" "$@"
  run rm -rf "$venv/wheels"
}

quick=false
torch=false
browser=false
pytest_arguments=()
for argument in "$@"; do
  case $argument in
    --quick) quick=true ;;
    --torch) torch=true ;;
    --browser) browser=true ;;
    --uv) installer=with_uv ;;
    *) pytest_arguments+=("$argument") ;;
  esac
done

trap wait EXIT # Whatever fails, apt-get is not left running.
if $browser; then install_browser; fi &
set_up
install_once tools -r "$repo/requirements-dev.txt"
installer=${installer/with_uv/with_uv_and_pips_torch}
if $torch; then install_once torch-2.13.0-transformers-5.27.1 "$pytorch" transformers==5.27.1; fi

cd "$repo" || exit
PATH=$venv/bin:$PATH
unset PYTHONDONTWRITEBYTECODE # Or each of the tests' many processes compiles JAX's source anew.
run ruff check .
run ruff format --check .
run lint-imports
run shellcheck --source-path=SCRIPTDIR launch/*.sh .ci/*
wait $! || fail "Chromium could not be installed. The cause is above."
if $quick; then pytest_arguments+=(-m quick); fi
if ! $quick; then run mypy; fi &
status=0
run pytest -n 2 --dist loadfile --no-loadscope-reorder "${pytest_arguments[@]}" || status=$?
wait $! || { status=$? && echo "mypy failed. Its findings are above." >&2; }
exit "$status"

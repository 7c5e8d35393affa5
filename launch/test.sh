#!/usr/bin/env bash
# Usage: launch/test.sh [--dry-run] [--torch] [--uv] [PYTEST_ARGUMENT ...]
#
# Sets up .venv with the development tools, then runs ruff, mypy, the import rule, shellcheck and
# the tests, from the repository's root. It stops at the first that fails, but mypy runs beside
# the tests.
#
#   --torch   also install PyTorch and transformers, without which the tests against them are skipped
#   --uv      install with uv, which is quicker, but reads none of pip's settings
source "$(dirname -- "$0")/common.sh"

torch=false
pytest_arguments=()
for argument in "$@"; do
  case $argument in
    --torch) torch=true ;;
    --uv) installer=with_uv ;;
    *) pytest_arguments+=("$argument") ;;
  esac
done

set_up
install_once tools -r "$repo/requirements-dev.txt"
installer=with_pip # Its settings may lead to a build of PyTorch for the CPU, which is far smaller.
if $torch; then install_once torch-2.13.0-transformers-5.27.1 torch==2.13.0 transformers==5.27.1; fi

cd "$repo" || exit
PATH=$venv/bin:$PATH
unset PYTHONDONTWRITEBYTECODE # Or each of the tests' many processes compiles JAX's source anew.
run ruff check .
run ruff format --check .
run lint-imports
run shellcheck --source-path=SCRIPTDIR launch/*.sh .ci/*
run mypy &
status=0
run pytest -n 2 --dist loadfile --no-loadscope-reorder "${pytest_arguments[@]}" || status=$?
wait $! || { status=$? && echo "mypy failed. Its findings are above." >&2; }
exit "$status"

#!/usr/bin/env bash
# Usage: launch/check_device.sh OUT [--dry-run] [--data-dir=DIR] [--minutes=M] [--only NAME ...]
#
# Checks the project on whatever JAX finds, for at most 8 minutes, and writes OUT/device.json and
# OUT/summary.txt. The same command goes on from there. It exits 0 if all checks have passed, 1 if
# one has failed, and 3 if some are unfinished.
#
#   --data-dir=DIR    also train configs/yelp_paper.py on the corpus in DIR
#   --minutes=M       end sooner
#   --only NAME ...   run these checks, even if they have passed
#
# If python3, or the Python that PYTHON names, has the packages, it is used as it is. WHEELS names a
# folder with those that it lacks: see launch/wheels.txt. Otherwise .venv is set up.
source "$(dirname -- "$0")/common.sh"

# Fails, and names them, if the Python lacks any of the packages that every call needs.
has_packages() {
  "$1" -c '
import importlib.util, sys
missing = [name for name in sys.argv[1:] if not importlib.util.find_spec(name)]
sys.exit(f"{sys.executable} lacks {missing}." if missing else 0)
' absl chardet chex etils filelock flax huggingface_hub jax jinja2 matplotlib ml_collections \
    lazy_loader optax orbax requests rich safetensors sklearn spylls tensorboardX tokenizers
}

(($#)) || fail "name a folder for the results, as in: launch/check_device.sh runs/device"
export PYTHONPATH=$repo${PYTHONPATH:+:$PYTHONPATH}
own=${PYTHON:-python3}

if [[ -n $WHEELS ]]; then
  compgen -G "$WHEELS/*.whl" >/dev/null || fail "WHEELS names $WHEELS, which holds no wheels."
  # Into a folder of their own: an image's Python may be read-only.
  run "$own" -m pip install --quiet --disable-pip-version-check --no-index --no-deps --no-compile \
    --upgrade --target "$repo/runs/packages" "$WHEELS"/*.whl
  PYTHONPATH=$repo/runs/packages:$PYTHONPATH
  $dry_run || has_packages "$own" || fail "add those to $WHEELS."
  python=$own
elif command -v "$own" >/dev/null && has_packages "$own"; then
  python=$own
else
  echo "Using $venv. For a machine with no network, see docs/launching.md." >&2
  set_up
  if ! $dry_run && nvidia-smi -L >/dev/null 2>&1; then install_once cuda -e "${repo}[cuda]"; fi
fi

unset PYTHONDONTWRITEBYTECODE # Or each check's process compiles JAX's source anew.
run exec "$python" -m benchmarks.device "$@"

#!/usr/bin/env bash
# Usage: launch/local.sh [--dry-run] [--config=FILE] [--workdir=DIR] [--config.KEY=VALUE ...]
#
# Sets up .venv in the repository, then runs the main job with the given flags.
# The default config is configs/yelp.py. Set PYTHON to choose the Python that makes .venv.
source "$(dirname -- "$0")/common.sh"

build_job "$@"
set_up
run exec "${job[@]}"

#!/usr/bin/env bash
# Usage: launch/gpu.sh [--dry-run] [--config=FILE] [--workdir=DIR] [--config.KEY=VALUE ...]
#
# Sets up .venv with JAX for CUDA, then runs the main job on all of this machine's NVIDIA GPUs.
# Set CUDA_VISIBLE_DEVICES to use only some of them.
source "$(dirname -- "$0")/common.sh"

need nvidia-smi "Install the NVIDIA driver, or use launch/local.sh to run on the CPU."
build_job "$@"
set_up
install_once cuda -e "${repo}[cuda]"
# Naming the platform turns a broken CUDA set-up into an error, instead of a slow run on the CPU.
run exec env JAX_PLATFORMS=cuda,cpu "${job[@]}"

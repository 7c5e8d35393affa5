"""Devices, checkpoints and the one training loop. Nothing here knows a model."""

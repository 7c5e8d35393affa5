"""The same models in eager PyTorch, written for speed."""

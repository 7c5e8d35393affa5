"""The same models in plain, eager PyTorch, as a careful researcher would write them."""

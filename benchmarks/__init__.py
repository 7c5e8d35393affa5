"""How fast ppvae-jax is: against a PyTorch twin, against a bare matmul, and as the work grows."""

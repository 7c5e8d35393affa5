"""What `import ppvae_jax` offers. The command line is a thin layer on it."""

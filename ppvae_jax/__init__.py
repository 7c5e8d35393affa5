"""Controllable text generation with PPVAE (Duan et al., ACL 2020)."""

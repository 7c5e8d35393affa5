"""Plugins: small autoencoders over the backbone's latents. Arrays in, arrays out."""

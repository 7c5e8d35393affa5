"""The backbone: text to latents and back."""

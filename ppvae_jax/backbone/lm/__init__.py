"""The second backbone: a frozen sentence encoder, and a language model adapted to its latents."""

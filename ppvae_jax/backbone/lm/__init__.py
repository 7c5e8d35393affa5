"""The second backbone: a frozen sentence encoder, and a GPT-2 adapted to decode its latents."""

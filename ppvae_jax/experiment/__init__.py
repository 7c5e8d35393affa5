"""A config's stages. Each stamps its result with a fingerprint, and skips what is current."""

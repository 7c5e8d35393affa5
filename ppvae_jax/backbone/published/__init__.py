"""Other people's pretrained models, in Flax, reading the files that they were published as."""

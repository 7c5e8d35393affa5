"""The paper's kind of backbone: a GRU encoder and a Transformer decoder, trained from nothing."""

"""`ppvae augment`: from a labelled table to new rows."""

"""`ppvae serve`: a page on which new rows are read, and which learns from each decision."""

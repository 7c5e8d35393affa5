"""`ppvae evaluate`: new rows beside real ones."""

"""`ppvae pretrain`: a backbone from texts of your own, within a time budget."""

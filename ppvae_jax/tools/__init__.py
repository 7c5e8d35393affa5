"""The jobs of people who bring their own tables, one to a folder. Nothing else imports these."""

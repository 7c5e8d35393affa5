"""`ppvae serve`: routes to one call each, and the page that uses them. docs/serve.md has both."""

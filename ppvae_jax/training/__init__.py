"""The one way to a backbone (`create_backbone`), and the one way to plugins (`fit_plugins`)."""

"""From a corpus to a backbone (`create_backbone`), and from examples to conditions (`plug`)."""

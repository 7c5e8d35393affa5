"""The third backbone: published models as they are, shown a condition's examples."""

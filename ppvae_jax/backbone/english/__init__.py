"""The third kind of backbone: published models as they are, shown a condition's examples."""

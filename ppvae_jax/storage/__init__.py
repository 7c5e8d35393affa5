"""The model folder, its older formats, and writing that a kill or a second writer cannot spoil."""

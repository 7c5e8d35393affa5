"""Users' files, as people save them. docs/files.md states the rules.

A file goes one way: `source` gives its bytes, `formats` makes them a `Grid` of cells, `header`
and `columns` find the texts and the labels, and `table` returns them. Nothing here needs JAX.
"""

"""Users' tables, read as people save them and written back. docs/files.md states the rules.

`read` makes any file a `Grid` of cells, `layout` finds its header, and `extract` its texts and its
labels, which make a `Table`. `joining` adds new rows, and `output` writes. Nothing here needs JAX.
"""

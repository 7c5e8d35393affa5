"""Users' files, as people save them: from bytes to rows of cells to texts and labels."""

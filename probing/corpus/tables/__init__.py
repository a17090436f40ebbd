"""Reading a table of texts from a file, as people really save it."""

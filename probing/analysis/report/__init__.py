"""How an analysis is shown: the page, its figures and tables, and the terminal."""

"""Findings as sentences, tables and figures: for the terminal, the page, LaTeX and W&B."""

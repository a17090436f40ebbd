"""The sections of the page of an analysis. `contents` lists them."""

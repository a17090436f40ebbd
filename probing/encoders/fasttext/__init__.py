"""Finding and reading FastText vectors."""

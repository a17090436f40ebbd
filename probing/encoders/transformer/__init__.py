"""Loading a Hugging Face model, and reading or changing its states."""

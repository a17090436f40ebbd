"""From a job's settings to its fits, and from those to stored results."""

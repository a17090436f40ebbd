"""Where a run's examples and vectors come from: one file for each kind of data."""

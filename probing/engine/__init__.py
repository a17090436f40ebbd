"""Running probes: which fits are asked for, on which rows, and what is still to be trained."""

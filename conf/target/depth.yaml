# A word's depth in its dependency tree; the root has 0. A numeric target.
kind: depth
partial: false # allow one split to be far less annotated than another

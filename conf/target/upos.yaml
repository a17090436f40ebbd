kind: upos
partial: false # allow one split to be far less annotated than another

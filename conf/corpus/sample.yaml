# Small, bundled and model-labelled: for trying the commands, not for results.
kind: sample
max_sentences: null # of each split

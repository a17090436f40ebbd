# Set treebank or path.
code: null # such as te; picks the spaCy model and the fastText vectors
treebank: null # such as UD_Telugu-MTG
path: null # a folder with train, dev and test files

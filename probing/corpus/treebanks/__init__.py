"""Reading corpora of labelled words: treebanks, column files and Flair's corpora."""

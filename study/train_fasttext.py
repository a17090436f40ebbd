"""Train FastText on a treebank's training text, to stand in for the published vectors.

Usage: python study/train_fasttext.py TRAIN.conllu OUT.bin
"""

import sys
from pathlib import Path

from gensim.models.fasttext import FastText, save_facebook_model

treebank, target = sys.argv[1:]
blocks = Path(treebank).read_text("utf-8").strip().split("\n\n")
rows = ([line.split("\t") for line in block.split("\n")] for block in blocks)
sentences = [[row[1] for row in sentence if row[0].isdigit()] for sentence in rows]
# One worker, so that the same text gives the same vectors.
model = FastText(sentences, vector_size=300, sg=1, min_count=2, epochs=5, bucket=100_000, workers=1)
save_facebook_model(model, target)

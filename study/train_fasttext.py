"""Train FastText on a treebank's training text, to stand in for the published vectors.

Usage: python study/train_fasttext.py TRAIN.conllu OUT.bin
"""

import sys
from pathlib import Path

from gensim.models.fasttext import FastText, save_facebook_model

from probing.corpus.treebanks.conllu import check_conllu
from probing.corpus.treebanks.corpus import WORD
from probing.corpus.treebanks.text_file import TextFile

treebank, target = sys.argv[1:]
sentences = [sentence[WORD] for sentence in check_conllu(TextFile.read(Path(treebank)))]
# One worker, so that the same text gives the same vectors.
model = FastText(sentences, vector_size=300, sg=1, min_count=2, epochs=5, bucket=100_000, workers=1)
save_facebook_model(model, target)

"""SemEval-2010 task 8 as a table: python study/semeval_table.py FOLDER semeval.csv

The folder holds TRAIN_FILE.TXT and TEST_FILE_FULL.TXT. As in Tenney et al. (2019), 15% of train
becomes dev.
"""

import sys
from pathlib import Path

import pandas as pd


def read(path: Path, split: str) -> pd.DataFrame:
    lines = path.read_text("utf-8").splitlines()
    texts = [line.partition("\t")[2][1:-1] for line in lines[::4]]  # a number, and the quoted text
    return pd.DataFrame({"text": texts, "label": lines[1::4], "split": split})


train = read(Path(sys.argv[1], "TRAIN_FILE.TXT"), "train")
train.loc[train.sample(frac=0.15, random_state=0).index, "split"] = "dev"
test = read(Path(sys.argv[1], "TEST_FILE_FULL.TXT"), "test")
pd.concat([train, test]).to_csv(sys.argv[2], index=False)

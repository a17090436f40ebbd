# One text a row, read from the file lang.path: CSV, TSV, JSON Lines, Parquet, xlsx or SentEval's.
kind: table
text: text # the column of texts
spans: null # columns of offsets, such as [start,end], or marks, such as ['<e1>','<e2>']
group: null # a column whose equal values stay in one split
split_column: null # holds train, dev and test; null draws 70/15/15
split_seed: 0

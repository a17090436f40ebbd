# One text a row, read from the file lang.path: CSV, TSV, JSON Lines, Parquet, xlsx or SentEval's.
kind: table
encoding: null # of a text file, such as cp1252; null is UTF-8. A byte-order mark overrules it
sheet: null # of a workbook that has several
text: text # the column of texts. Any column is given by its name, or by its number from 1
spans: null # columns of offsets, such as [start,end], or marks, such as ['<e1>','<e2>']
pair: null # the columns of minimal pairs, such as [sentence_good,sentence_bad], in place of text
prompt: null # with pair, a column of prompts, to which those are the answers
group: null # a column whose equal values stay in one split
find_groups: true # without group, keep copies and runs of alike rows together
split_column: null # holds train, dev and test; null draws 70/15/15
split_seed: 0

# A word on each line and a blank line after each sentence, read from lang.path.
kind: columns
columns: [word, label] # a name for every column
delimiter: whitespace # or tab, if words hold spaces
comment: null # how comment lines start
header: false # whether each file's first line names the columns
max_sentences: null # of each split
split: false # make missing splits, by sentence
split_seed: 0
strip_prefix: null # remove this from the start of each word, such as 'en:'

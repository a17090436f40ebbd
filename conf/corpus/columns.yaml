# A word on each line and a blank line after each sentence, read from lang.path.
kind: columns
columns: [word, label] # a name for every column
delimiter: whitespace # or tab, if words hold spaces
comment: null # how comment lines start
header: false # whether each file's first line names the columns
max_sentences: null # of each split
split: false # make missing splits, of whole documents if they are marked, or else of sentences
split_seed: 0
split_documents: false # true draws single sentences even so, and lets a document's labels leak
strip_prefix: true # remove a prefix such as en: that every word has; or give your own, or false

kind: column
column: label # one of corpus.columns, or a Flair corpus's label type; several for numbers or flags
objective: classes # or numbers, or multilabel
partial: false # allow one split to be far less annotated than another

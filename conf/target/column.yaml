kind: column
column: label # one of corpus.columns, or a Flair corpus's label type
partial: false # allow one split to be far less annotated than another

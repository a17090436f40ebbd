kind: column
column: label # one of corpus.columns, or a Flair corpus's label type; several for numbers or flags
objective: null # classes, numbers or multilabel. null lets a table's labels tell it; words' labels are classes
partial: false # allow one split to be far less annotated than another

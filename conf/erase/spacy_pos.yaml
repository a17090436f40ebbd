defaults: [/target/spacy_pos@_here_]

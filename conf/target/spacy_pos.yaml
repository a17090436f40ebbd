kind: spacy_pos
model: null # an installed spaCy model; null picks the language's medium one

# The kind of each entity that BIO, BIOES or IOB1 tags mark.
kind: entities
column: label # that holds the tags

# The number of edges between each two words of a sentence. Needs probe=structural.
kind: tree_distance

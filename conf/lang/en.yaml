code: en
treebank: UD_English-EWT
path: null

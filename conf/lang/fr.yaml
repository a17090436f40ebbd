code: fr
treebank: UD_French-GSD
path: null

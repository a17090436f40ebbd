code: es
treebank: UD_Spanish-GSD
path: null

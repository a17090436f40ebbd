kind: ud
root: ${oc.env:UD_ROOT,null} # the folder above the treebanks; null downloads release 2.5
url: https://github.com/UniversalDependencies
max_sentences: null # of each split
split: false # make missing splits, of whole documents if they are marked, or else of sentences
split_seed: 0
split_documents: false # true draws single sentences even so, and lets a document's labels leak
strip_prefix: true # remove a prefix such as en: that every word has; or give your own, or false

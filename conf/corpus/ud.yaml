kind: ud
root: ${oc.env:UD_ROOT,null} # the folder above the treebanks; null downloads release 2.5
url: https://github.com/UniversalDependencies
max_sentences: null # of each split
split: false # make missing splits, by sentence
split_seed: 0
strip_prefix: null # remove this from the start of each word, such as 'en:'

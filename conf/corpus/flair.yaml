# Any Flair corpus. Further keys are its arguments: +corpus.base_path=DIR
kind: flair
_target_: null # such as flair.datasets.WNUT_17
max_sentences: null # of each split
split: false # make missing splits, by sentence
split_seed: 0
strip_prefix: null # remove this from the start of each word, such as 'en:'

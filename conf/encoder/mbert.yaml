kind: transformer
name: google-bert/bert-base-multilingual-cased # any Hugging Face model: a hub name or a folder
revision: null # a branch, tag or commit on the hub; null is the main branch
layer: -1 # 0 is the embeddings and -1 the last; a list is extracted in one pass
pooling: null # mean, first or last; for texts also max. null is mean, or last for a decoder's texts
bos: false # put a start token first, where the tokenizer does not
truncate: false # corpus=table: cut texts to the model's window
untrained: false # true gives the same architecture with random weights
seed: 0 # of those random weights
trust_remote_code: false

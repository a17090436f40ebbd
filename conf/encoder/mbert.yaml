kind: transformer
name: google-bert/bert-base-multilingual-cased # a Hugging Face model or adapter: a hub name or a folder
revision: null # a branch, tag or commit on the hub; null is the main branch
layer: -1 # 0 is the embeddings and -1 the last; all takes each, and mix learns a mean of them. A list is extracted in one pass
site: residual # or attention, mlp, heads, neurons, or the name of a module
final_norm: true # false takes the last block's own output as the last layer
pooling: null # mean, first, last, max or ends; for chats also reply. null is mean; for texts, what the model declares, or a decoder's last
bos: null # null keeps a decoder's first position out of every vector. true always puts a start token first, false never
as_written: null # true reads each sentence with its own spacing, false each word after a space. null is true for Chinese, Japanese, Thai and the like
template_options: null # for a chat's template, such as {enable_thinking: false}
truncate: false # corpus=table: cut texts to the model's window
untrained: false # true gives the same architecture with random weights
seed: 0 # of those random weights
trust_remote_code: false
dtype: float32 # in which the model runs: also bfloat16, float16, or auto for the checkpoint's own
storage: float32 # float16 halves the cache, for each layer that fits its range
device_map: null # such as auto, to spread a large model over devices
batch_size: null # sentences at once; null chooses by their length

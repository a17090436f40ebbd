accelerator: cpu # or gpu, or as torch has it: cuda, cuda:1, mps
threads: null # torch's default: every core
progress: true
checkpoint_seconds: 60
# Lightning's own. A fit that they cut short is not stored.
max_time: null # DD:HH:MM:SS for each bank, in quotes
fast_dev_run: null
limit_train_batches: null

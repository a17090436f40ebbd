defaults:
  - _self_
  - lang: en
  - corpus: ud
  - encoder: mbert
  - target: upos
  - erase: null
  - task: all
  - probe: mlp
  - optimizer: adam
  - trainer: cpu
  - logger: none
  - experiment: null
  - regime: null
  - launcher: null
  - override hydra/sweeper: bank

stopping:
  max_steps: 24000 # null is unlimited
  patience: 4 # epochs in a row without a better dev loss; each of them halves the rate
  least_gain: 1e-6 # with max_steps=null, that many epochs must together lower the dev loss by this
batch_size: 32
standardize: true # give each input column mean 0 and variance 1 on train
seed: [73, 421, 9973, 361091]
paths:
  root: outputs
  cache: ${paths.root}/cache
f1_without: null # labels that F1 leaves out, such as Other
also_train: null # further data to train on: a list of en, fr, es, treebanks' names or paths
test_on: null # such names or paths, whose test splits are scored instead
folds: null # cross-validate in this many folds, with the test and the baselines of a scan
beyond: null # columns of a table: ask what the vectors add to each, or spare them in an ablation
by: null # head, neuron or position: map those, as probing.locate does
positions: null # for by=position, tokens from 0 or from the end; by default the last 8
positive: null # the class to detect, of the two that a table has
save_probes: false
mistakes: null # list this many test examples that each job's best probe gets most wrong
dry_run: false

hydra:
  job:
    name: train
    chdir: false
  run:
    dir: ${root_folder:${paths.root}}/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: ${root_folder:${paths.root}}/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  job_logging:
    formatters:
      brief:
        format: "%(message)s"
    handlers:
      console:
        formatter: brief
    loggers:
      gensim:
        level: WARNING
  hydra_logging:
    formatters:
      simple:
        format: "%(message)s"
  help:
    header: |
      Train probes and their controls, and store the results under paths.root. Examples:
        python train.py -m experiment=demo
        python train.py -m lang=en,fr,es probe.layers=0,1,2
        python train.py -m experiment=paper dry_run=true
      Outside a checkout, write probing-train for python train.py.

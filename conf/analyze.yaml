defaults:
  - _self_
  - logger: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

paths:
  root: outputs # reads results/ here, and writes report/
  cache: null # unused; accepted so that train.py's overrides can be reused
units: nats # or bits
sweep: null # latest, or a folder in <paths.root>/sweeps: only the fits that command asked for
compare: null # [ID,ID], from criteria.csv: also print the first minus the second

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  help:
    template: |
      Turn stored results into criteria, correlations and <paths.root>/report/index.html.

        paths.root=DIR     where train.py stored its results (default: outputs)
        units=nats|bits    the unit of every loss (default: nats)
        sweep=latest|DIR   only the fits that one command asked for (default: everything)
        'compare=[ID,ID]'  also print one setting minus another, with paired intervals;
                           the ids are in criteria.csv
        logger=wandb       also log the tables and figures to Weights & Biases

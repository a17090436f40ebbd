defaults:
  - _self_
  - logger: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

paths:
  root: outputs # reads results/ here
  report: null # the folder to write; null is <paths.root>/report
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
      Say what the stored results show, and write the report: index.html, tables and figures.

        paths.root=DIR     where train.py stored its results (default: outputs)
        paths.report=DIR   where to write the report (default: <paths.root>/report)
        units=nats|bits    the unit of every loss (default: nats)
        sweep=latest|DIR   only the fits that one command asked for (default: everything)
        'compare=[ID,ID]'  also print one setting minus another, with paired intervals;
                           the ids are in criteria.csv
        logger=wandb       also log the tables and figures to Weights & Biases

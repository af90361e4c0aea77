defaults:
  - _self_
  - task: evaluate
  - dataset: musk1
  - method: svrsvm
  - optional dataset_overrides: ${dataset}/${method} # a method's published settings for one data set
  - optional grid_overrides@method: null # an experiment's own grids
  - optional grid_overrides/datasets@method: null
  - optional grid_overrides/classic@method: null
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
selection: nested # or best_of_grid, which selects on the test folds and is optimistic
scoring: null # the selection metric, such as auc; null is the target's default, which for classes is accuracy
cv:
  repeats: 10
  folds: 10 # null: train on train_per_class bags of each class, and test on the rest
  inner_folds: 3
  train_per_class: null
  one_pass: true # false: a nested fold fits only its selected point, which is faster but gives no best-of-grid result

n_jobs: -1 # worker processes; -1 is one per core
scheduler: null # the address of a Dask scheduler, to run the folds there
memory_gb: null # the memory limit; null is the available memory

results_dir: results/runs
model: null # the model file of task=fit and task=predict
output: null # where task=predict, task=describe and task=report write
overwrite: false # true also replaces files that milbench did not write

report: # for task=report
  methods: null # which to show, in this order, such as [mine,svrsvm]; null is all
  datasets: null # the same for data sets
  names: {} # display names, such as 'report.names.mine=My net'
  reference: false # include milbench's reference results

hydra:
  job:
    name: milbench
    chdir: false
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${expanduser:${results_dir}}/.sweeps/${now:%Y%m%d-%H%M%S}-${unique:}
    subdir: ${hydra.job.num}
  callbacks:
    failures:
      _target_: mil.cli.SweepFailures
  help:
    template: |
      milbench: multiple-instance learning.

        milbench dataset=musk1 method=svrsvm
        milbench dataset=fox method=svrsvm method.C=10 'method.epsilon=[0.05,0.1]' cv.repeats=2
        milbench -m dataset=musk1,musk2 method=svrsvm,misvm
        milbench task=report
        milbench task=describe dataset=file dataset.path=bags.csv
        milbench task=fit dataset=file dataset.path=train.csv model=model.mil
        milbench task=predict dataset=file dataset.path=new.csv model=model.mil output=predictions.csv

      Choices:

      ${choices:}

      Settings, which key=value overrides. A list as a method parameter is searched.

      $CONFIG

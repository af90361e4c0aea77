# @package _global_
# Real bags with labelled instances: 5 tasks in 2 x 3 nested folds, grouped by patient, with selection by AUC.
# Add method=mine to put yours beside them.
defaults:
  - override /grid_overrides@method: detection/${method}
  - override /grid_overrides/datasets@method: ${dataset}/${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: mitbih,ucf_crime,hallmarks
      method: linear_probe,softpool,svrsvm,svrsvm_plus,boosted_pool,auto,sil_trees,abmil
cv: {repeats: 2, folds: 3, inner_folds: 2, one_pass: false}
scoring: auc
dataset:
  beat: ${oc.select:tasks.${dataset.name}.beat,null}
  hallmark: ${oc.select:tasks.${dataset.name}.hallmark,null}
  scaling: ${oc.select:scalings.${oc.select:method.name,unnamed},[standard,standard+bag_median]}
tasks:
  mitbih: {beat: [ventricular, supraventricular]}
  hallmarks: {hallmark: [cell death, angiogenesis]}
# Every method that is not listed here chooses on its training folds whether to subtract each bag's median.
scalings:
  boosted_pool: standard # its grid has that choice
  auto: standard # it makes that choice within its fit

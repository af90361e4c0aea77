# @package _global_
# 6 methods on 10 tasks that are no class: several labels a bag, a number, and survival. Each is one nested run of
# 2 or 3 folds, or LJ's given split. Add method=mine to put yours beside them.
defaults:
  - override /grid_overrides@method: targets/${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: scene,reuters,birds_multilabel,lj,reviews,tcga
      method: linear_probe,pooled,pooled_trees,softpool,abmil,auto
cv:
  repeats: 1
  folds: ${oc.select:tasks.${dataset.name}.folds,3}
  inner_folds: 2
  one_pass: false
dataset:
  variant: ${oc.select:tasks.${dataset.name}.variant,null}
  cohort: ${oc.select:tasks.${dataset.name}.cohort,null}
  target: ${oc.select:tasks.${dataset.name}.target,null}
tasks:
  scene: {folds: 2} # most methods fit one model a label
  reuters: {folds: 2}
  birds_multilabel: {folds: 2}
  lj: {variant: all}
  reviews: {target: stars}
  tcga: {cohort: all, target: survival}

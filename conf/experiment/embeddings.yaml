# @package _global_
# 15 methods on 16 tasks of real embeddings: one nested 3-fold run, or Fashion's given split, with selection by AUC.
# Add method=mine to put yours beside them.
defaults:
  - override /grid_overrides@method: embeddings/${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: tcga,fashion,biopsies,reviews
      method: bag_size,linear_probe,softpool,svrsvm,svrsvm_plus,auto,mikernel,mifv,blrt,attention,abmil,clam,dsmil,transmil,dtfd
cv: {repeats: 1, folds: 3, inner_folds: 2, one_pass: false}
scoring: auc
dataset:
  cohort: ${oc.select:tasks.${dataset.name}.cohort,null}
  witness: ${oc.select:tasks.${dataset.name}.witness,null}
  scaling: ${oc.select:scalings.${oc.select:method.name,unnamed},[standard,sqrt]}
tasks:
  tcga:
    cohort: [brca, lung, kidney, brca/TP53]
  fashion: # the witness, the draw, and the number of training bags if it is not 120
    witness: [bag/1, bag/2, bag/3, sneaker/1, sneaker/2, sneaker/3, shirt/1, shirt/2, shirt/3, sneaker/1/40]
# A method chooses between z-scores and their square roots, unless it is listed here. These have no grid, and tune
# themselves within one fit: a search for the scaling alone would make that five.
scalings:
  bag_size: standard
  softpool: standard
  svrsvm_plus: standard
  auto: standard
  attention: standard
  abmil: standard
  clam: standard
  dsmil: standard
  transmil: standard
  dtfd: standard

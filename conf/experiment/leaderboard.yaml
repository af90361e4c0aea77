# @package _global_
# 19 methods on 22 tasks, in one nested 3-fold run, on equal terms. Add method=mine to put yours beside them.
defaults:
  - override /grid_overrides@method: ${method}
  - override /grid_overrides/datasets@method: ${dataset}/${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: musk1,musk2,elephant,tiger,fox,newsgroups,mutagenesis,ucsb,spam,adult,biocreative,web,birds,corel,protein
      method: svrsvm,svrsvm_plus,auto,misvm,bag_misvm,mikernel,migraph,mind,ecsvm,attention,minet,abmil,miles,mifv,emd,citation_knn,blrt,sil,pooled_trees
cv: {repeats: 1, folds: 3, inner_folds: 2, one_pass: false}
scoring: auc
dataset:
  scaling: ${scalings.${oc.select:tasks.${dataset.name}.scaling,standard}.${oc.select:scalings.of.${oc.select:method.name,unnamed},all}}
  group: ${oc.select:tasks.${dataset.name}.group,null}
  species: ${oc.select:tasks.${dataset.name}.species,null}
  target: ${oc.select:tasks.${dataset.name}.target,null}
  user: ${oc.select:tasks.${dataset.name}.user,null}
  variant: ${oc.select:tasks.${dataset.name}.variant,null}
  part: ${oc.select:tasks.${dataset.name}.part,null}
  n_bags: ${oc.select:tasks.${dataset.name}.n_bags,null}
tasks:
  newsgroups: {group: [alt.atheism, comp.graphics, comp.os.ms-windows.misc], scaling: none}
  birds: {species: [1, 2, 3]}
  corel: {target: [1, 2, 3]}
  web: {user: [1, 4], scaling: maxabs}
  mutagenesis: {variant: 1}
  biocreative: {part: first718}
  spam: {variant: 210}
  adult: {variant: 210, n_bags: 600}
# What a method chooses from, by the task's own scaling. A method that is not listed gets `all`.
scalings:
  standard: {own: standard, roots: [standard, sqrt], all: [standard, minmax, sqrt]}
  maxabs: {own: maxabs, roots: [maxabs, maxabs+sqrt], all: [maxabs, maxabs+sqrt]}
  none: {own: none, roots: [none, none+sqrt], all: [none, none+sqrt]}
  of:
    auto: own # these two try the square roots by themselves
    svrsvm_plus: own
    max_norm: own # it has nothing to tune
    blrt: roots # trees split min-max scores as they do z-scores
    pooled_trees: roots
    sil_trees: roots
    attention: roots # a third scaling would cost the networks too much
    minet: roots
    abmil: roots

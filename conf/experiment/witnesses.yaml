# @package _global_
# The methods that score instances, on the 35 sets that label them. The terms are the leaderboard's,
# but with two folds and no min-max scaling.
defaults:
  - leaderboard
  - _self_
hydra:
  sweeper:
    params:
      dataset: spam,adult,newsgroups,birds
      method: svrsvm,svrsvm_plus,auto,misvm,bag_misvm,ecsvm,miles,sil,sil_trees,attention,minet,abmil,max_norm
cv: {folds: 2}
dataset:
  form: ${oc.select:tasks.${dataset.name}.form,null}
tasks:
  newsgroups: {group: all}
  birds: {species: all, form: carbonneau} # every instance has a label then, as in the published figures
scalings:
  standard: {all: [standard, sqrt]}

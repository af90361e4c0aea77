# @package _global_
# The later methods that have published figures on the sets of Table 1: its first two repeats, at their default grids,
# or at those of grid_overrides/classic.
defaults:
  - override /grid_overrides/classic@method: ${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: citation_knn,miles,emd,sil,attention,attention_gated,minet
      dataset: musk1,musk2,elephant,tiger,fox
cv:
  repeats: 2
  one_pass: false

# @package _global_
# TCGA's subtypes on the terms of experiment=embeddings, but with each site's slides in one fold.
defaults:
  - embeddings
  - _self_
hydra:
  sweeper:
    params:
      dataset: tcga
      method: linear_probe,softpool,abmil
dataset:
  cohort: all
  split: site

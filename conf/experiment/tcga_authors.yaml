# @package _global_
# TCGA's subtypes on the ten splits of Chen et al. 2022, for comparison with their figures.
defaults:
  - tcga_sites
  - _self_
dataset:
  split: authors

# @package _global_
# Raff & Holt's test of the MIL assumption, for every method at its default grid, or at that of grid_overrides/classic.
defaults:
  - override /dataset: raff_holt
  - override /grid_overrides/classic@method: ${method}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: svrsvm,svrsvm_plus,softpool,boosted_pool,auto,misvm,bag_misvm,awsvm,alsvm,alpsvm,mica,chfd,kisvm,dd,emdd,ecsvm,mikernel,migraph,mind,max_norm,pooled,pooled_trees,citation_knn,sil,sil_trees,miles,emd,mifv,blrt,minet,minet_instance,attention,attention_gated
cv:
  one_pass: false

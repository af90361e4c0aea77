# @package method
defaults:
  - /dataset_overrides/synthetic/awsvm
  - _self_
kernel: rbf

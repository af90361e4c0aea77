defaults:
  - /dataset_overrides/synthetic/awsvm

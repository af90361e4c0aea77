defaults:
  - /dataset_overrides/synthetic/misvm

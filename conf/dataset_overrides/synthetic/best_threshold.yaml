defaults:
  - /dataset_overrides/synthetic/svrsvm

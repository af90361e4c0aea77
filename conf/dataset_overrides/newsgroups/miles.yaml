defaults:
  - /dataset_overrides/newsgroups/mikernel

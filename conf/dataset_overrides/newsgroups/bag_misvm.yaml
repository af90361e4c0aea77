defaults:
  - /dataset_overrides/newsgroups/misvm

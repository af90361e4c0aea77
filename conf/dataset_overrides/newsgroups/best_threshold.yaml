defaults:
  - /dataset_overrides/newsgroups/svrsvm

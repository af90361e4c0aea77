defaults:
  - /dataset_overrides/newsgroups/svrsvm_paper

defaults:
  - /dataset_overrides/newsgroups/awsvm

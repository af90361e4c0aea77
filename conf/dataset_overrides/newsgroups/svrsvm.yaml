# @package method
defaults:
  - /dataset_overrides/newsgroups/misvm
  - _self_
# With bags this large, the paper's epsilon of 0.2 makes the optimum constant or nearly so. This is a tenth of it.
epsilon: 0.02

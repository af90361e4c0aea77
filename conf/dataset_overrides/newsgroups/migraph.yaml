# @package method
defaults:
  - /dataset_overrides/newsgroups/mikernel
  - _self_
# The thresholds are absolute, like the widths. They lie around 0.2, which did well in trials on these sets.
distance: squared
threshold: [null, 0.05, 0.2, 0.8] # null is each bag's mean

defaults:
  - /grid_overrides/classic/attention@_here_
  - _self_
pooling: [max, mean]

defaults:
  - /grid_overrides/classic/attention@_here_

defaults:
  - /grid_overrides/datasets/newsgroups/misvm@_here_

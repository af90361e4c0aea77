defaults:
  - /grid_overrides/misvm@_here_
  - _self_
C: [1, 10, 100]

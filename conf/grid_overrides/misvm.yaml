defaults:
  - /grid_overrides/svrsvm@_here_
  - _self_
kernel: rbf

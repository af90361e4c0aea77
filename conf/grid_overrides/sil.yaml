defaults:
  - /grid_overrides/svrsvm@_here_

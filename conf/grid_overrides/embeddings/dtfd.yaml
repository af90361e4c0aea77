defaults:
  - /grid_overrides/embeddings/abmil@_here_

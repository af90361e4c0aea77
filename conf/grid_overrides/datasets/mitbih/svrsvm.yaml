# 66,000 training instances are too many for the exact solver.
solver: nystroem
n_components: 100

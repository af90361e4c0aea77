gamma: [scale/4, scale]
C: [1, 10]
# The exact solver, because solver=nystroem can miss rare witnesses. These two settings keep its time in bounds.
tol: 0.01
cache_size: 8000

# Limited by cost. On MIT-BIH, ../datasets/mitbih/ replaces the exact solver by Nystroem features.
gamma: [scale/4, scale]
C: 3
tol: 0.01

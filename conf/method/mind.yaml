# MInD (Cheplygina et al. 2015). A list is searched; one value is fixed.
name: mind
_about_: {label: MInD, order: 220, cite: [cheplygina2015]}
_target_: mil.MInD
# Its authors' grid is not known. The range of C is ours, for dissimilarities scaled to a mean squared length of 1.
dissimilarity: meanmin
direction: mean
C: [10, 100, 1000, 10000]
tol: 1.0e-6 # at a larger tolerance, rounding changes labels from one processor to the next

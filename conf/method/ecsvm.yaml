# EC-SVM (Li & Yeung 2009). A list is searched; one value is fixed.
name: ecsvm
_about_: {label: EC-SVM, order: 120, look: [orange, s], cite: [li2009ecsvm]}
_target_: mil.ECSVM
# m is Li & Yeung's, and so is C = 1. Their sigma is not known; these values and C = 10 are ours.
m: 5
sigma: [scale/4, scale/2]
# The bag SVM works on distances to the evidence, so a data set's own instance width does not apply.
gamma: scale
C: [1, 10]
tol: 1.0e-6 # at a larger tolerance, rounding changes labels from one processor to the next

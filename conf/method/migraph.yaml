# miGraph (Zhou et al. 2009). A list is searched; one value is fixed.
name: migraph
_about_: {label: miGraph, order: 140, published: [miGraph, miGraph (web)], cite: [zhou2009]}
_target_: mil.MIGraph
# The paper links instances that are nearer than their bag's mean Gaussian distance: that is null. The authors' package
# takes one threshold on the squared distance, whose value is not known: these are fractions of the median distance.
distance: gaussian
threshold: [null, median/8, median/2]
# The package chooses gamma by cross-validation, at C = 100. The range of widths and the other Cs are ours.
gamma: ${oc.select:dataset.gamma,[median/2,median,median*2,median*4,median*8]}
C: [1, 10, 100]
tol: 1.0e-6 # at a larger tolerance, rounding changes labels from one processor to the next

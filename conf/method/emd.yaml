# The EMD kernel (Zhang et al. 2007). A list is searched; one value is fixed.
name: emd
_about_: {label: EMD kernel, order: 290, cite: [zhang2007]}
_target_: mil.EMDKernelSVM
# The grid is ours. `scale` is one over the mean distance between bags, so a data set's instance width does not apply.
gamma: [scale/2, scale, scale*2, scale*4]
C: [1, 10, 100]
tol: 1.0e-6 # at a larger tolerance, rounding can change labels from one processor to the next

# miFV (Wei, Wu & Zhou 2014). A list is searched; one value is fixed.
name: mifv
_about_: {label: miFV, order: 300, cite: [wei2014]}
_target_: mil.MIFV
# The grid is ours, around its authors' two components. Their optional PCA is omitted for its cost on wide data.
n_components: [1, 2, 4]
mixing: [false, true] # without and with the gradient by the mixing weights
C: [1, 10]
tol: 1.0e-6 # at a larger tolerance, rounding can change labels from one processor to the next

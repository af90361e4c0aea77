# MI-Kernel (Gaertner et al. 2002). A list is searched; one value is fixed.
name: mikernel
_about_: {label: MI-Kernel, order: 130, published: [MI-Kernel], cite: [gaertner2002]}
_target_: mil.MIKernelSVM
# Its authors' grid is not known, so it gets miGraph's.
gamma: ${oc.select:dataset.gamma,[median/2,median,median*2,median*4,median*8]}
C: [1, 10, 100]
tol: 1.0e-6 # at a larger tolerance, rounding changes labels from one processor to the next

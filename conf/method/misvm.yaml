# mi-SVM (Andrews et al. 2002). A list is searched; one value is fixed.
name: misvm
_about_: {label: mi-SVM, order: 40, published: [mi-SVM], look: [green, s], cite: [andrews2002]}
_target_: mil.InstanceMISVM
# Its authors try linear, polynomial and RBF kernels, and give no values. The polynomial one is omitted for its cost.
kernel: [rbf, scaled_linear]
gamma: ${oc.select:dataset.gamma,[scale/4,scale]}
C: [1, 10]

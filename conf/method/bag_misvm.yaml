# MI-SVM (Andrews et al. 2002). A list is searched; one value is fixed.
name: bag_misvm
_about_: {label: MI-SVM, order: 50, published: [MI-SVM], cite: [andrews2002]}
_target_: mil.BagMISVM
# Its authors try linear, polynomial and RBF kernels, and give no values. The polynomial one is omitted for its cost.
kernel: [rbf, scaled_linear]
gamma: ${oc.select:dataset.gamma,[scale/4,scale]}
C: [1, 10]

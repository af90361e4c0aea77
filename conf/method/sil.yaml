# An SVM on all instances, each with its bag's label (Ray & Craven 2005). A list is searched; one value is fixed.
name: sil
_about_: {label: SIL, order: 260, cite: [ray2005]}
_target_: mil.SingleInstanceClassifier
# The grid is ours: mi-SVM's for the RBF kernel, as this is mi-SVM's first iteration.
gamma: ${oc.select:dataset.gamma,[scale/4,scale]}
C: [1, 10]
threshold: [0, 0.5, 1] # the top of many scores tends to be high. These points share one solution

# AL-SVM with annealing (Gehler & Chapelle 2007). A list is searched; one value is fixed.
name: alsvm
_about_: {label: 'AL-SVM, annealed', order: 90, published: [AL-SVM T=10C], look: [orange, ^], cite: [gehler2007]}
_target_: mil.ALSVM
annealing: true
# Their grid without its widest kernel: sigma of 1 and 0.5 times the median distance, and C of 1 and 10,
# which is 0.5 and 5 here.
gamma: ${oc.select:dataset.gamma,[median,median*4]}
C: [0.5, 5]

# Ours: SVR-SVM with its last step learned out of fold. It tunes itself, so there is no grid.
name: svrsvm_plus
_about_:
  label: SVR-SVM+
  order: 200
  origin: milbench
  headline: true
  ablations: svrsvm_plus_no_
  look: [vermilion, D]
  cite: [li2010, milbench]
_target_: mil.SVRSVMPlus

# An ORACLE: SVR-SVM's instance scores, with the thresholds that are best on the test labels.
# For another instance scorer, add method.oracle=true to it.
defaults:
  - svrsvm
  - _self_
name: best_threshold
_about_: {label: Best threshold (oracle), order: 190, look: [black, '*'], cite: [li2010]}
oracle: true

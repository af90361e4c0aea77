# The paper's alternation at its Newsgroups settings, stopped long before convergence.
defaults:
  - svrsvm_paper
  - _self_
name: svrsvm_early
_about_: {label: 'SVR-SVM, stopped early', order: 180, published: [SVR-SVM], look: [green, o], cite: [li2010]}
solver: alternation
init: ones
max_rounds: 6

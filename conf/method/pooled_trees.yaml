# Extra trees on statistics of each bag's features. A list is searched, also inside `estimator`.
name: pooled_trees
_about_: {label: 'Pooled features, extra trees', order: 245, cite: [geurts2006]}
_target_: mil.PooledClassifier
# This baseline has no reference paper: the grid is ours, and the forest has scikit-learn's defaults.
pooling: [mean+minmax+std, minmax, mean, max]
estimator:
  _target_: sklearn.ensemble.ExtraTreesClassifier
  n_estimators: 100

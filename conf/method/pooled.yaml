# Any scikit-learn classifier, on statistics of each bag's features. A list is searched, also inside `estimator`.
name: pooled
_about_: {label: Pooled features, order: 240}
_target_: mil.PooledClassifier
# This baseline has no reference paper: the grid is ours.
pooling: [mean, minmax]
estimator:
  _target_: mil.methods.bag_level.row_models.PenalizedLogisticRegression
  max_iter: 1000
  C: [0.01, 0.1, 1]

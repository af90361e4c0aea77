# Limited by cost.
estimator: {n_estimators: 40}

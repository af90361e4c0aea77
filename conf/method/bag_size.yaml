# A baseline: logistic regression on the logarithm of the bag's size.
name: bag_size
_about_: {label: Bag size alone, order: 232}
_target_: mil.BagSize

name: fashion
witness: bag # or sneaker, shirt, or all
draw: 1 # each number is another sample of bags
n_train: 120 # the 160 test bags are given, so cv.folds and cv.repeats do not apply
scaling: standard

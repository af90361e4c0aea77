# @package _global_
dataset:
  gamma: 0.25 # the paper gives no width; this one was set for SVR-SVM in exploratory runs

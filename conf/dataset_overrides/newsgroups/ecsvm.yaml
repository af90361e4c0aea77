# @package method
sigma: [2, 1, 0.5] # 1 / sigma^2 is the data set's gamma

# @package method
# Li & Yeung's m, C and gamma. Their sigma could not be confirmed; this one is fixed at sigma^2 = 0.3.
m: 5
C: 1
gamma: 0.0625
sigma: 0.5477

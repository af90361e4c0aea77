# One bag a step would take far longer on the sets of 2,000 bags.
batch_size: 32

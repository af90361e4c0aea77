# Batches, one learning rate, and no wait for a network that learns late: a fit costs a fraction of the default's.
learning_rate: _default_
batch_size: _default_
wait_for_learning: _default_

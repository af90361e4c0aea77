# DTFD-MIL (Zhang et al. 2022). A list is searched; one value is fixed.
name: dtfd
_about_: {label: DTFD-MIL, order: 358, cite: [zhang2022]}
_target_: mil.NeuralMIL
module: dtfd
module_options: {} # such as +method.module_options.width=256
# One value, and no grid: each fit selects among these rates on its validation set. The first is its authors'.
learning_rate: [[0.0001, 0.0003, 0.001]]
optimizer: adam
weight_decay: 0.0001
max_grad_norm: 5
max_instances: null # each step samples this many instances of a larger bag
class_weight: null # or balanced
device: cpu

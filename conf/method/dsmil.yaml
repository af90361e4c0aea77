# DSMIL (Li, Li & Eliceiri 2021). A list is searched; one value is fixed.
name: dsmil
_about_: {label: DSMIL, order: 356, cite: [li2021]}
_target_: mil.NeuralMIL
module: dsmil
module_options: {} # such as +method.module_options.width=256
# One value, and no grid: each fit selects among these rates on its validation set. The first is its authors'.
learning_rate: [[0.0001, 0.0005, 0.002]]
optimizer: adam
betas: [[0.5, 0.9]]
weight_decay: 0.001
schedule: cosine
max_instances: null # each step samples this many instances of a larger bag
class_weight: null # or balanced
device: cpu

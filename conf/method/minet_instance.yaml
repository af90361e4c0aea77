# mi-Net (Wang et al. 2018), which pools probabilities. A list is searched; one value is fixed.
name: minet_instance
_about_: {label: mi-Net, order: 320, cite: [wang2018]}
_target_: mil.MINet
level: instance
# Its authors' three poolings. Their decays go from 0.002 to 0.06, which is too much where positive bags are rare.
pooling: [max, mean, lse]
weight_decay: [0.0001, 0.01]
# Each fit also selects its learning rate and its epoch on its validation set.
learning_rate: [[0.0001, 0.0003, 0.001]]
wait_for_learning: true
device: cpu

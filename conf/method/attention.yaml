# Attention MIL (Ilse, Tomczak & Welling 2018). A list is searched; one value is fixed.
name: attention
_about_: {label: Attention MIL, order: 340, cite: [ilse2018]}
_target_: mil.AttentionMIL
gated: false
# 0.0001 is from its authors' code for images, and 0.01 is among MI-Net's.
weight_decay: [0.0001, 0.01]
# Each fit also selects its learning rate and its epoch on its validation set.
learning_rate: [[0.0001, 0.0003, 0.001]]
batch_size: 1 # as its authors; in batches it takes too few steps to find rare witnesses
wait_for_learning: true
device: cpu

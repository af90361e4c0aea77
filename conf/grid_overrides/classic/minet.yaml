defaults: [attention, _self_]
weight_decay: 0.01

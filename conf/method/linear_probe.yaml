# A penalized linear model on the bag's mean, for every target. It selects its penalty internally, so there is no grid.
name: linear_probe
_about_: {label: Linear probe, order: 235}
_target_: mil.LinearProbeClassifier

# Ours: members that suit the bags, weighted on held-out bags. It tunes itself, so there is no grid.
name: auto
_about_: {label: Auto, order: 210, origin: milbench, cite: [milbench]}
_target_: mil.BagEnsemble

# Ours: a linear score of instances, softly pooled, for every target. It weights its settings internally, so there is no grid.
name: softpool
_about_: {label: Soft pool, order: 205, origin: milbench, cite: [milbench]}
_target_: mil.SoftPoolClassifier

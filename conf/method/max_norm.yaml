# A threshold on a bag's largest instance norm. It has no grid.
name: max_norm
_about_: {label: Largest norm, order: 230}
_target_: mil.MaxNorm

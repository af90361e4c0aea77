# Diverse Density (Maron & Lozano-Perez 1998). Nothing is searched: the training likelihood selects among the initializations.
name: dd
_about_: {label: DD, order: 20, cite: [maron1998]}
_target_: mil.DiverseDensity
n_starts: 10

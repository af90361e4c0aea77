# Bag-level randomized trees (Komarek & Somol 2018). A list is searched; one value is fixed.
name: blrt
_about_: {label: BLRT, order: 310, cite: [komarek2018]}
_target_: mil.BLRT
# 100 trees, sqrt and 8 to 16 rules are its authors'; log2 is ours.
n_estimators: 100
max_features: [sqrt, log2]
n_rules: [16, 8]

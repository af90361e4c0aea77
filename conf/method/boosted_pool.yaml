# Ours: gradient-boosted trees on instances, trained through a soft pool. Only the centering of the bags is searched.
name: boosted_pool
_about_: {label: Boosted pool, order: 207, origin: milbench, cite: [milbench]}
_target_: mil.BoostedPoolClassifier
center_bags: [false, true]

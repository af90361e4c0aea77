# CH-FD (Fung et al. 2006). A list is searched; one value is fixed.
name: chfd
_about_: {label: CH-FD, order: 10, published: [CH-FD], cite: [fung2006]}
_target_: mil.CHFD
# Its authors' grid is not known. This one is ours, and has one width because a fit takes dozens of iterations.
gamma: ${oc.select:dataset.gamma,scale}
ridge: [0.01, 0.001]
max_rounds: 1000

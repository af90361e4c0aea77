# EM-DD (Zhang & Goldman 2001). Nothing is searched: the training likelihood selects among the initializations.
name: emdd
_about_: {label: EM-DD, order: 30, published: [EM-DD], cite: [zhang2001]}
_target_: mil.EMDD
# Ten starts and the stopping rule are those of Tax's MIL toolbox, which also asks for features of unit variance.
n_starts: 10
stop_on: likelihood

# A quarter of its authors' width, with heads as wide as theirs.
module_options: {width: 128, n_heads: 2}

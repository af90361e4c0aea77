name: lj
variant: 160.166.1 # or 80.166.1, 16.30.2, or all
scaling: standard

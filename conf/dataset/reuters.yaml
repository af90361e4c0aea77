name: reuters
scaling: standard

name: biopsies
target: reduced # a filtration rate of at most 60; or grade, for three classes
scaling: standard

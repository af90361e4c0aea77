name: tcga
cohort: brca # or lung, kidney, or all
target: subtype # or survival; or a gene whose mutation is predicted, such as TP53
split: patient # whose slides stay in one fold; or site; or authors, for their ten splits
scaling: standard

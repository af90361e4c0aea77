name: birds_multilabel
scaling: standard

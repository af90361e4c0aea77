name: scene
scaling: standard

name: hallmarks
hallmark: cell death # or angiogenesis, another of the ten in the catalogue, or all
scaling: standard

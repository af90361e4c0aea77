"""Witness visualisation and export: heat maps, thumbnail overlays and GeoJSON for QuPath."""

"""Conversion of tables to bags: header detection, column roles, numeric conversion and grouping by bag."""

"""Components of result tables: quantities, cells, layouts, notes and captions."""

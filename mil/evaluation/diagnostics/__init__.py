"""Results beyond the mean metrics: confidence intervals, tables, plots, shortcuts and top witnesses."""

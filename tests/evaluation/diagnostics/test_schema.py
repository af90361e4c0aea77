from mil.evaluation.diagnostics.schema import DiagnosticTable, Estimate


def test_table_formats_estimate_by_column_metric():
    estimate = Estimate(0.00365, 0.000442, 0.013)
    table = DiagnosticTable("", ["label", "Hamming loss", "RMSE"], [["a", estimate, estimate]])
    assert table.format_rows() == [["a", "0.004 (0.000 to 0.013)", "0.00365 (0.000442 to 0.013)"]]

"""Reject read options that have no effect on the input."""

from collections.abc import Sequence

from mil.data.options import as_list
from mil.data.readers.detection import ARRAY_FORMATS, BINARY_FORMATS, FORMATS
from mil.data.source import Source

_TEXT = set(FORMATS) - set(BINARY_FORMATS)
_DELIMITED = {"csv", "lamda", "c45"}
_ARRAYS = {*ARRAY_FORMATS, "matlab"}
# By option, a description of the inputs that it applies to, and their formats.
_OPTION_FORMATS = {
    "sheet": ("workbooks", {"excel"}),
    "separator": ("delimited text", _DELIMITED),
    "header": ("delimited text and workbooks", {*_DELIMITED, "excel"}),
    "encoding": ("text", _TEXT),
    "decimal": ("tables", {*_TEXT, "excel", "parquet", "anndata", "frame"}),
    "variable": ("arrays, MATLAB files and AnnData", {*_ARRAYS, "anndata"}),
    "label_variable": ("arrays and MATLAB files", _ARRAYS),
}


def check_options_apply(source: Source, tables: Sequence[Source], is_directory: bool, bag_count: int) -> None:
    """Call it once the data files of `source` and the label `tables` are read."""
    options = source.options
    unmet = {}
    for name, (description, formats) in _OPTION_FORMATS.items():
        recipients = [other for other in (source, *tables) if getattr(other.options, name) == getattr(options, name)]
        if not any(formats & other.formats for other in recipients) and not (name == "encoding" and options.split_file):
            unmet[name] = description
    if not any("excel" in table.formats for table in tables):
        unmet["labels_sheet"] = "a label table in a workbook"
    if not tables:
        unmet["labels_bag_column"] = "a label table, as dataset.labels gives"
    if options.skip_unreadable and not is_directory:
        unmet["skip_unreadable"] = "a directory with one file per bag"
    if options.transpose and not _ARRAYS & source.formats:
        unmet["transpose"] = "arrays only, as a table has one row per instance"
    if options.one_bag and options.require_labels and bag_count > 1:
        unmet["one_bag"] = "a single table without a bag column"
    for name in ("variable", "label_variable"):
        if len(getattr(options, name)) > 1 and source.format != "matlab":
            unmet[name] = "a single array, or several cell arrays of one MATLAB file"
    for name, description in unmet.items():
        for value in as_list(getattr(options, name)):
            message = f"dataset.{name} does not apply here: it is for {description}. Remove it."
            raise source.make_option_error(name, value, message)

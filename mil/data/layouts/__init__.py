"""Directory layouts, label tables and split files: data that is spread over several files."""

"""One module a file format, from bytes to rows or arrays. `mil.data.reading` chooses among them."""

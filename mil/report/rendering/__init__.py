"""Rendering of tables and figures as Markdown, LaTeX, CSV, images and an HTML page."""

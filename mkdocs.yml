# `make docs` builds this into site/. scripts/docs_site.py gathers the pages and the menu, so none is listed here.
site_name: milbench
strict: true
use_directory_urls: false # so that the pages open straight from the disk
hooks: [scripts/docs_site.py, scripts/docs_tables.py]
watch: [mil, README.md, CONTRIBUTING.md]

validation:
  links: {not_found: warn, anchors: warn, absolute_links: warn, unrecognized_links: warn}

theme:
  name: material
  font: false # a web font would need the network
  features: [navigation.top, navigation.expand, toc.integrate, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [docs/site.css]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that repository hosts make, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [scripts/docs_entries.py]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

site_name: plainfeat
strict: true
theme:
  name: material
  # The reader's own fonts, so that no page makes a request to another site.
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight, toc.integrate]
extra_css: [site.css]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search:
      # Code is split into words too, and "pf." is dropped, so that a search for "pf.discover" finds "discover".
      separator: '\bpf\.|[\s\-.,:=()\[\]"]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # A class may describe the arguments that it inherits as "**others".
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            # Members by which the package's own layers call each other.
            filters:
              - "!^_"
              - "!_for$"
              - "!^(batch|definitions|encode|expected|frame|frozen|input_check|inputs|node|plan|ranked_by)$"
              - "!^(readings|results|table_names|trained_on)$"
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - index.md
      - tutorial.md
      - glossary.md
  - How to:
      - how-to/database.md
      - how-to/your-own-model.md
      - how-to/your-own-features.md
      - how-to/steering.md
      - how-to/rates.md
      - how-to/open-cases.md
      - how-to/demand.md
      - how-to/sensors.md
      - how-to/scorecard.md
      - how-to/validation.md
      - how-to/production.md
      - how-to/text.md
      - how-to/clustering.md
      - how-to/featuretools.md
  - Concepts:
      - concepts/time.md
      - concepts/search.md
      - concepts/trust.md
  - Reference:
      - reference/api.md
      - reference/command-line.md
      - reference/project-file.md
      - reference/features.md
      - reference/values.md
      - reference/search.md
      - reference/tables.md
      - reference/checks.md
      - reference/report.md
      - reference/production.md
      - reference/encodings.md
      - reference/sql.md
      - reference/scale.md
      - reference/files.md
      - reference/model-file.md
      - reference/accuracy.md
      - reference/speed.md
  - contributing.md

site_name: fastgbdt
site_description: Fast gradient-boosted trees for dataframes
site_dir: build/site
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # it would load from another site; Pygments colours the code instead
extra_css: [tables.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # The code has the annotations, and a docstring may describe several parameters at once.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            line_length: 90
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - installing.md
      - getting-started.md
      - command-line.md
  - Train:
      - data.md
      - losses.md
      - defaults.md
      - training.md
      - boosting.md
      - dask.md
      - large-data.md
  - Use a model:
      - explaining.md
      - serving.md
      - moving-models.md
  - Switch:
      - scikit-learn.md
      - other-boosters.md
  - Reference:
      - parameters.md
      - api.md
      - limits.md
      - benchmarks.md
      - file-format.md
  - Develop:
      - architecture.md
      - contributing.md

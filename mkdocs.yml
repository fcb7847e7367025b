site_name: pymc-rjmlp
site_description: Exact Bayesian fine-mapping of SNPs, transcripts and multi-SNP patterns in PyMC
use_directory_urls: false # so that the site also opens from disk
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Human eQTL data: human.md
      - Crosses: crosses.md
      - Time courses: timecourse.md
      - PyMC models: pymc.md
      - Prediction: prediction.md
      - Many traits, and clusters: cluster.md
  - Reference:
      - File formats: formats.md
      - Catalogs: catalogs.md
      - Results: results.md
      - Plots and the report: plots.md
      - Python: api.md
      - Commands: commands.md
  - The method:
      - The model: model.md
      - Validation: validation.md
      - Performance: performance.md
      - Limits: limits.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc: {permalink: true}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]

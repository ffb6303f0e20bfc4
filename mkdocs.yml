site_name: hf_concepts
strict: true
use_directory_urls: false  # so that the site opens from a folder
exclude_docs: "*.py"
hooks: [docs/links.py]
validation: { omitted_files: warn, anchors: warn }

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocs-jupyter: { include: ["*.ipynb"], include_source: true }
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorial: tutorial.ipynb
  - How to:
      - how-to/see-what-it-relies-on.md
      - how-to/explain-a-prediction.md
      - how-to/ask-about-your-own-concept.md
      - how-to/find-mistakes.md
      - how-to/test-for-bias.md
      - how-to/repair-a-classifier.md
      - how-to/audit-a-guard.md
      - how-to/audit-a-reward-model.md
      - how-to/watch-for-drift.md
      - how-to/compare-methods.md
  - Reference:
      - glossary.md
      - api.md
      - interface.md
      - command.md
      - data.md
      - classifiers.md
      - kinds.md
      - reasons.md
      - define.md
      - explaining.md
      - findings.md
      - audit.md
      - repair.md
      - gate.md
      - report.md
      - app.md
      - hub.md
      - scale.md
  - Research:
      - scores.md
      - metrics.md
      - methods.md
      - fast-preset.md
      - compare.md
      - reproduction.md
      - benchmarks.md
  - Contributing:
      - architecture.md

site_name: onn-polar
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from the web
extra_css: [site.css]
nav:
  - index.md
  - Tutorials:
      - tutorials/train.md
      - tutorials/decode.md
      - tutorials/compare.md
      - tutorials/study.md
      - tutorials/receiver.md
      - tutorials/design.md
      - tutorials/link.md
      - tutorials/channel.md
      - tutorials/python.md
  - Results:
      - results/error-rates.md
      - results/links.md
      - results/paper.md
      - results/speed.md
  - Reference:
      - reference/codes.md
      - reference/channels.md
      - reference/decoders.md
      - reference/design.md
      - reference/links.md
      - reference/training.md
      - reference/statistics.md
      - reference/theory.md
      - reference/inputs.md
      - reference/files.md
      - reference/running.md
      - reference/api.md
      - reference/docstrings.md
      - reference/package.md
# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [griffe_inherited_docstrings]
            heading_level: 3
            members: false
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: {warn_unknown_params: false}

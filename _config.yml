title: Penalizing confident predictions
author: the perturbqa authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [.venv, out, dist, _build, .*]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: force  # over the published records; `perturbqa reproduce` uses papermill instead
  exclude_patterns: [notebooks/tutorial.ipynb]  # it trains a model, so it is committed with its outputs
  timeout: 1800
  stderr_output: remove  # progress belongs in the terminal

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions:
    - perturbqa.rendering.extension
    - sphinx-mathjax-offline
  config:
    nb_execution_raise_on_error: true
    nb_render_markdown_format: myst  # a chapter's findings are outputs, with links and citations
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
    html_static_path: [book/_static]
    html_css_files: [book.css]

name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # a test trains with the released code too
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # pip's torch brings 3 GB of CUDA. uv knows where the build without it is, and make then finds torch installed.
      - name: Install torch for the CPU
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu --no-deps "$(grep '^torch==' constraints.txt)"
      - run: bash .ci/run
      - uses: actions/upload-artifact@v7
        with:
          name: book
          path: _build/html

  colab:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
          cache: pip
          cache-dependency-path: colab-requirements.txt
      - name: Install torch for the CPU
        run: |
          python -m venv out/colab-venv
          pipx run uv pip install --python out/colab-venv --torch-backend cpu --no-deps "$(grep '^torch==' constraints.txt)"
      - run: make test-colab

  # A branch, not a Pages artifact: Colab can only open notebooks that are in the repository.
  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 10
    concurrency: pages
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: book
          path: html
      - uses: peaceiris/actions-gh-pages@v4
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          publish_dir: html
          publish_branch: gh-pages
          force_orphan: true

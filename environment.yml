# The environment that the Makefile builds, for conda users: conda env create -f environment.yml
name: perturbqa
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
      - sphinx>=7.4

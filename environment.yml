# Python from conda-forge, and the packages of requirements.lock, so that both ways to install give the same numbers.
name: delaylib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - --requirement requirements.lock
      - --editable .

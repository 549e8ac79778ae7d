name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: .ci/run
  # The commands that docs/running.md gives in place of make.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install --no-deps --requirement requirements.lock
      - run: python -m pip install --no-deps --editable .
      - run: >-
          pytest -n auto --dist loadscope --nbval --nbval-current-env
          --nbval-cell-timeout 300 --nbval-sanitize-with tests/timings.cfg
      - run: delaylib reproduce --out "${{ runner.temp }}/rebuilt"
        if: ${{ !cancelled() }}

name: Checks

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  windows-and-macos:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -r requirements.txt
      - run: python -m pytest
      # Only the checkers, at their pinned versions. Optional packages such as PyBullet may have to
      # be compiled on these systems, so their tests run on Linux alone.
      - run: pip install -c .ci/requirements.txt ruff mypy types-PyYAML types-tqdm
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy

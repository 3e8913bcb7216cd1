name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # pip clones the checkout
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python tasks.py demo
      - run: python tasks.py wheel
      - run: python tasks.py test tests/compiler/test_build.py tests/compiler/test_kernels.py tests/test_printing.py
        if: runner.os != 'Linux'
      - run: python tasks.py lint && python tasks.py cross && python tasks.py test
        if: runner.os == 'Linux'

name: Checks

on:
  push:
    branches: [main]
  pull_request:
  # The scverse stack moves without us.
  schedule:
    - cron: "0 5 1,15 * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: make ${{ matrix.target }}, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", target: test }
          - { python: "3.13", target: test }
          - { python: "3.13", target: tutorials }
          - { python: "3.11", target: lint }
          - { python: "3.11", target: docs }
          - { python: "3.11", target: package }
    env:
      # PyTorch's CPU build, which is gigabytes smaller than the default.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}

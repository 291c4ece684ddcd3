name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo cannot install from a shallow clone.
          fetch-depth: 0
      # The declared minimum, so that the declaration stays true.
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - run: .ci/run

name: Soak

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          # .ci/upgrade builds the last release from the history.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/soak

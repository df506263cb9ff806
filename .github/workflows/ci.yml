name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - id: matrix
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          matrix=$(./forge ci.matrix ${BASE:+--since "$BASE"})
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  session:
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0] != null
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container:
      image: rust:1-bookworm
      # The tests make network and mount namespaces.
      options: --privileged
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Run the session
        shell: bash
        env:
          SESSION: ${{ matrix.session }}
        run: |
          for version in 3.13 3.12 3.11; do
            micromamba create --quiet --yes --prefix "/opt/$version" --channel conda-forge "python=$version" pip
            PATH=/opt/$version/bin:$PATH
          done
          . .ci/prepare
          ./forge test --session "$SESSION" -- -m 'not real_scorep'

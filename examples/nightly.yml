# A GitHub Actions workflow for a self-hosted GPU runner. Copy it to .github/workflows/.
# The baseline stays on the runner. To record or move it, start the workflow by hand with "new_baseline" ticked.
name: Nightly GEMM

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Make this run the baseline
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly-gemm

jobs:
  gemm:
    runs-on: [self-hosted, linux]
    timeout-minutes: 240
    env:
      RUN: ${{ github.run_id }}-${{ github.run_attempt }}
      NEW_BASELINE: ${{ inputs.new_baseline }}
    steps:
      - uses: actions/checkout@v4
      - name: Validate, time and gate
        run: |
          nights="$HOME/gemmref-nights"
          arguments="--gemm-tier=full --gemm-device=gpu --gemm-label=$GITHUB_SHA --gemm-out=$nights/$RUN"
          if [ "$NEW_BASELINE" = true ]; then
            make run ARGS="$arguments"
            cp "$nights/$RUN/run.json" "$HOME/gemmref-baseline.json"
          else
            make run ARGS="$arguments --gemm-baseline=$HOME/gemmref-baseline.json"
          fi
      - name: Draw the trends
        if: always()
        run: |
          mkdir -p results
          cp "$HOME/gemmref-nights/$RUN"/{run.json,junit.xml,report.html} results/
          .venv/bin/gemmref report "$HOME/gemmref-nights" -o results/trends.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gemmref
          path: results

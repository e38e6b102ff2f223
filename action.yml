name: Decoding conformance
description: Gate a grammar-constrained decoding backend on the conformance suite

inputs:
  target:
    description: What to test, one to a line, such as `xgrammar@python`. By default, [tool.conformance] says.
    default: ""
  against:
    description: The earlier build of each target, one to a line, such as `xgrammar==0.2.9`. By default, [tool.conformance] says.
    default: ""
  baseline:
    description: The file of known findings. By default, [tool.conformance] says.
    default: ""
  arguments:
    description: More for `conformance run`, such as `--strict --shard 1/4`. Quotes work as in a shell.
    default: ""
  packages:
    description: More for the harness's `pip install`. A release of xgrammar or of an engine needs `torch` there.
    default: ""
  out:
    description: The folder for results.json, junit.xml and the findings
    default: conformance-results
  python:
    description: Python 3.11 or later, for the harness. The backend may have another.
    default: python3

runs:
  using: composite
  steps:
    - name: Install the harness, apart from the backend
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        PACKAGES: ${{ inputs.packages }}
      # Hypothesis's version decides which cases are drawn.
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/conformance"
        xargs "$RUNNER_TEMP/conformance/bin/pip" install --quiet "$GITHUB_ACTION_PATH" hypothesis==6.177.3 <<< "$PACKAGES"
    - name: Run the suite
      shell: bash
      # Inputs go by way of the environment, so that none is read as shell code.
      env:
        TARGET: ${{ inputs.target }}
        AGAINST: ${{ inputs.against }}
        BASELINE: ${{ inputs.baseline }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        options=("--out=$OUT")
        [ -z "$BASELINE" ] || options+=("--baseline=$BASELINE")
        while read -r target; do
          [ -z "$target" ] || options+=("--target=$target")
        done <<< "$TARGET"
        while read -r build; do
          [ -z "$build" ] || options+=("--against=$build")
        done <<< "$AGAINST"
        # xargs splits words as a shell does, and expands nothing.
        words=$(xargs printf '%s\n' <<< "$ARGUMENTS") || exit 2
        while IFS= read -r word; do
          [ -z "$word" ] || options+=("$word")
        done <<< "$words"
        "$RUNNER_TEMP/conformance/bin/conformance" run "${options[@]}"

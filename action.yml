name: Decoding conformance
description: Gate a grammar-constrained decoding backend on the conformance suite

inputs:
  target:
    description: What to test, one to a line, such as `xgrammar@python`. By default, [tool.conformance] says.
    default: ""
  baseline:
    description: The file of known findings. By default, [tool.conformance] says.
    default: ""
  arguments:
    description: More for `conformance run`, such as `--strict --shard 1/4`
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
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/conformance"
        "$RUNNER_TEMP/conformance/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Run the suite
      shell: bash
      # Inputs go by way of the environment, so that none is read as shell code.
      env:
        TARGET: ${{ inputs.target }}
        BASELINE: ${{ inputs.baseline }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        options=("--out=$OUT")
        [ -z "$BASELINE" ] || options+=("--baseline=$BASELINE")
        while read -r target; do
          [ -z "$target" ] || options+=("--target=$target")
        done <<< "$TARGET"
        read -ra more <<< "${ARGUMENTS//$'\n'/ }"
        "$RUNNER_TEMP/conformance/bin/conformance" run "${options[@]}" "${more[@]}"

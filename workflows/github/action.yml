name: pi-workflow
description: Audit a repository or review a pull request with pi-workflow-runtime, and publish what is new

inputs:
  step:
    description: >-
      "review" a pull request or "audit" the repository, in a job that cannot write.
      Then "publish", in a job that checks nothing out.
    required: true
  model:
    description: provider/id, as `pi --list-models` shows it. Give the provider's key in `env`.
    default: ""
  max-cost:
    description: The cap on one run, in dollars
    default: "5"
  fail-on:
    description: high, medium or low, or empty never to fail on a finding
    default: high
  path:
    description: For an audit, the folders, with ! before one to leave it out
    default: .
  focus:
    description: What to look for, in place of all kinds of defect
    default: ""
  sarif:
    description: Whether "publish" uploads to code scanning, which a private repository must have turned on
    default: "true"
  pi-version:
    description: The version of pi to install
    default: latest
  github-token:
    description: For "publish"
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - uses: actions/setup-node@v7
      with:
        node-version: 24
        package-manager-cache: false

    # Not in the checkout, whose .npmrc a pull request may have written.
    - name: Install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        STEP: ${{ inputs.step }}
        PI_VERSION: ${{ inputs.pi-version }}
      run: |
        case "$STEP" in review | audit | publish) ;; *) echo "::error::step must be review, audit or publish" && exit 2 ;; esac
        package=$(npm pack --silent --ignore-scripts "$GITHUB_ACTION_PATH/../..")
        npm install --global --ignore-scripts "@earendil-works/pi-coding-agent@$PI_VERSION" "./$package"
        mkdir -p pi-workflow

    - if: inputs.step != 'publish'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/pi-workflow-cache
        key: pi-workflow-${{ inputs.step }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: pi-workflow-${{ inputs.step }}-

    - name: Run
      id: run
      if: inputs.step != 'publish'
      shell: bash
      env:
        STEP: ${{ inputs.step }}
        MODEL: ${{ inputs.model }}
        MAX_COST: ${{ inputs.max-cost }}
        FAIL_ON: ${{ inputs.fail-on }}
        AUDIT_PATH: ${{ inputs.path }}
        FOCUS: ${{ inputs.focus }}
      run: |
        out="$RUNNER_TEMP/pi-workflow"
        if [ "$STEP" = review ]; then
          base="origin/${GITHUB_BASE_REF:?A review needs the pull_request event}"
          bash "$GITHUB_ACTION_PATH/base-rules.sh" "$base"
          workflow=review-changes subject=(--arg revision "$base...HEAD")
        else
          workflow=audit subject=(--arg path "$AUDIT_PATH")
        fi
        code=0
        pi-workflow run "$workflow" --no-approve --json --max-cost "$MAX_COST" --cache "$RUNNER_TEMP/pi-workflow-cache" \
          ${MODEL:+--model "$MODEL"} ${FAIL_ON:+--fail-on "$FAIL_ON"} \
          "$(jq -n "${subject[@]}" --arg focus "$FOCUS" --arg format sarif '$ARGS.named')" >"$out/outcome.json" || code=$?
        if jq -e .result.runs "$out/outcome.json" >/dev/null; then jq .result "$out/outcome.json" >"$out/findings.sarif"; fi
        echo "code=$code" >>"$GITHUB_OUTPUT"

    # Also when a newer push has cancelled the job: its answers are paid for.
    - if: always() && inputs.step != 'publish'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/pi-workflow-cache
        key: pi-workflow-${{ inputs.step }}-${{ github.run_id }}-${{ github.run_attempt }}

    - if: inputs.step != 'publish'
      uses: actions/upload-artifact@v7
      with:
        name: pi-workflow
        path: ${{ runner.temp }}/pi-workflow
        overwrite: true

    - name: End as the run did
      if: inputs.step != 'publish'
      shell: bash
      env:
        CODE: ${{ steps.run.outputs.code }}
      run: exit "$CODE"

    - if: inputs.step == 'publish'
      uses: actions/download-artifact@v8
      with:
        name: pi-workflow
        path: ${{ runner.temp }}/pi-workflow

    - name: Comment
      id: comment
      if: inputs.step == 'publish'
      shell: bash
      working-directory: ${{ runner.temp }}/pi-workflow
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        if [ -f findings.sarif ]; then echo "sarif=true" >>"$GITHUB_OUTPUT"; fi
        if [ -n "$GITHUB_BASE_REF" ]; then pi-workflow comment outcome.json; fi

    - if: ${{ !cancelled() && inputs.sarif == 'true' && steps.comment.outputs.sarif == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ runner.temp }}/pi-workflow/findings.sarif
        token: ${{ inputs.github-token }}
        ref: ${{ github.event.pull_request && format('refs/pull/{0}/head', github.event.pull_request.number) || github.ref }}
        sha: ${{ github.event.pull_request.head.sha || github.sha }}

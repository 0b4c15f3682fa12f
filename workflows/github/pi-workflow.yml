# Copy this to .github/workflows/. Put this package's repository and a commit of it in place of OWNER/REPO and COMMIT,
# and choose the model and its key.
name: pi-workflow

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: pi-workflow-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # Agents read the code here, so this job can write nothing.
  find:
    # Forks and Dependabot get no secrets, and so no model.
    if: github.event_name != 'pull_request' || (github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]')
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/REPO/workflows/github@COMMIT
        with:
          step: ${{ github.event_name == 'pull_request' && 'review' || 'audit' }}
          model: anthropic/claude-sonnet-5-6
          max-cost: ${{ github.event_name == 'pull_request' && 5 || 20 }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

  # This job checks nothing out, and starts no agent.
  publish:
    needs: find
    if: ${{ !cancelled() && needs.find.result != 'skipped' }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      # GitHub asks for this to resolve a thread. With `read`, a fixed finding's thread is only marked.
      contents: write
      pull-requests: write
      security-events: write
    steps:
      - uses: OWNER/REPO/workflows/github@COMMIT
        with:
          step: publish

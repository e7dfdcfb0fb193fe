# Copy this to .github/workflows/. The runner must reach the gate, and have `signoff` installed.
name: deploy
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  deploy:
    runs-on: self-hosted
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Deploy, once a person has approved
        env:
          SIGNOFF_URL: ${{ vars.SIGNOFF_URL }}
          SIGNOFF_TOKEN: ${{ secrets.SIGNOFF_TOKEN }}
        # A re-run keeps the run's id, so it never deploys twice. Once the card has expired, start a new run.
        run: >
          signoff run --key "deploy-$GITHUB_REPOSITORY-$GITHUB_RUN_ID" --timeout 90m
          --reason "Deploy $GITHUB_SHA" --bind deploy.sh -- sh deploy.sh "$GITHUB_SHA"

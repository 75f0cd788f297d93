# Checks every change. A tag that starts with v is also released: see docs/releasing.md.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions: {contents: read}
    env: {OUTLAST_BACKEND: kind}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0} # a test installs from the checkout's Git URL
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Prepare the machine
        run: |
          sudo sh testkit/system-packages.sh --all
          # Four kind nodes need more than Ubuntu allows by default.
          sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288
      - run: make test

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - name: Build the release
        run: make dist BUILDER=docker REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}" TAG="$RELEASED"
        env:
          RELEASED: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
      - uses: actions/upload-artifact@v4
        if: github.ref_type == 'tag'
        with: {name: dist, path: dist, if-no-files-found: error}

  publish:
    if: github.ref_type == 'tag'
    needs: [lint, test, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # the GitHub release
      packages: write # the images, the chart and their signatures
      id-token: write # the identity that cosign signs with, in place of a key
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@v5
        with: {name: dist, path: dist}
      - name: Log in to the registry
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: make publish
      - name: Verify the signatures as a user would
        run: |
          cosign=$(.venv/bin/python -c 'from testkit.clusters.tools import tool; print(tool("cosign"))')
          signer=(--certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF"
            --certificate-oidc-issuer https://token.actions.githubusercontent.com)
          "$cosign" verify-blob "${signer[@]}" --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
          jq -r '.images[]' dist/release.json | xargs -n 1 "$cosign" verify "${signer[@]}"
      - name: Create the GitHub release
        run: |
          options=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${options[@]}" dist/*
        env:
          GH_TOKEN: ${{ github.token }}

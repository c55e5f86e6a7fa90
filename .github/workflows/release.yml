# Publishes what `make dist` writes when a version's tag is pushed. This workflow has been linted, and never run.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds the release before.
          fetch-depth: 0
          persist-credentials: false
      - name: Check the tag
        run: test "$GITHUB_REF_NAME" = "v$(scripts/version.sh)"
      - name: Find conda
        run: echo "$CONDA/bin" >>"$GITHUB_PATH"
      - name: Build and test
        run: sudo --preserve-env env "PATH=$PATH" "DIST_URL=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" make test-release
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*

#!/usr/bin/env bash
# Builds the chart and the plugin of the release before this one, and runs tests/release on them and on target/dist.
set -euo pipefail
cd "$(dirname "$0")/.."
previous=b7540e9
rm -rf target/previous
mkdir -p target/previous
git archive $previous | tar --extract --touch --directory target/previous
cargo install --quiet --locked --debug --path target/previous --bin kubectl-stuck --root target/previous \
  --target-dir "${CARGO_TARGET_DIR:-target}/install"
scripts/install-tools.sh test
cargo test --locked --test release

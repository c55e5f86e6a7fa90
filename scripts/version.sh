#!/usr/bin/env bash
# Prints the release's version. Cargo.toml is its one source.
set -euo pipefail
sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml"

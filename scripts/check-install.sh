#!/usr/bin/env bash
# Checks that `cargo install` gives working programs from a path, from the Git repository and from the packaged crate.
# The first is the release build that users get. The others differ only in which files they hold, so they are built quickly.
set -euo pipefail
cd "$(dirname "$0")/.."
unset KUBECONFIG "${!KUBERNETES_SERVICE_@}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Cargo tells copies of a crate apart only by the age of their files, so an earlier run's build could pass for this one's.
build=${CARGO_TARGET_DIR:-target}/install
for profile in dev release; do
  cargo clean --quiet --target-dir "$build" --profile "$profile" --package stuck-pod-exporter
done

check() {
  cargo install --quiet --locked --target-dir "$build" --root "$scratch/root" "$@" stuck-pod-exporter
  "$scratch/root/bin/stuck-pod-exporter" --version
  "$scratch/root/bin/stuck-pod-releaser" --version
  "$scratch/root/bin/stuck-pod-quarantine" --version
  "$scratch/root/bin/stuck-pod-agent" --version
  "$scratch/root/bin/kubectl-stuck" list -f examples/dump.yaml | grep container_kill_failed
  rm -r "$scratch/root"
}

check --path .
check --debug --git "file://$PWD"
cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$scratch"
tar -xzf "$scratch"/package/*.crate -C "$scratch"
check --debug --path "$scratch"/stuck-pod-exporter-*

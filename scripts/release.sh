#!/usr/bin/env bash
# Writes all that a release has into target/dist, with checksums. It publishes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
out=target/dist build=${CARGO_TARGET_DIR:-target} version=$(scripts/version.sh)
rm -rf $out

if [ "$(uname -s)" != Linux ]; then
  echo "Only the plugin is built here: the image takes Linux." >&2
  cargo build --locked --release --bin kubectl-stuck
  exec scripts/dist.sh "$build/release/kubectl-stuck" $out
fi

# Naming the target keeps the static flag away from build scripts and macros.
target=$(rustc --print host-tuple)
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --bins --target "$target"
scripts/dist.sh "$build/$target/release/kubectl-stuck" $out
scripts/image.sh "$build/$target/release" "$out/stuck-pod-exporter-$version.oci.tar"
scripts/install-tools.sh dist
target/tools/bin/helm package --kubeconfig /dev/null --destination $out deploy/chart
cp deploy/prometheus/rules.yaml dashboards/stuck-pods.json $out
cd $out
sums=$(sha256sum -- *)
echo "$sums" | tee SHA256SUMS

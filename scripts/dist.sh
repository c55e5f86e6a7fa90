#!/usr/bin/env bash
# Packs a built plugin for this platform: the archive, its checksum and a krew manifest. It publishes nothing.
# Usage: dist.sh PROGRAM DIRECTORY. DIST_URL is where you will host the archive.
set -euo pipefail
program=$1 out=$2
url=${DIST_URL:-https://example.com/stuck-pod-exporter}
version=v$("$program" --version | cut -d' ' -f2)

case $(uname -s) in
  Linux) os=linux suffix= ;;
  Darwin) os=darwin suffix= ;;
  MINGW* | MSYS*) os=windows suffix=.exe ;;
  *) echo "error: krew has no platform for $(uname -s)" >&2; exit 1 ;;
esac
case $(uname -m) in
  x86_64) arch=amd64 ;;
  aarch64) arch=arm64 ;;
  *) arch=$(uname -m) ;;
esac

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp "$program" "$stage/kubectl-stuck$suffix"
cp "$(dirname "$0")/../LICENSE" "$stage"
mkdir -p "$out"
archive=kubectl-stuck_${version}_${os}_$arch.tar.gz
tar -czf "$out/$archive" -C "$stage" "kubectl-stuck$suffix" LICENSE
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "$archive"; else shasum -a 256 "$archive"; fi >"$archive.sha256"

cat >stuck.yaml <<MANIFEST
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: stuck
spec:
  version: $version
  homepage: "$url"
  shortDescription: Find, explain and recover stuck pods
  description: |
    Lists the pods that have outlived their deletion deadline, says why and
    whether their processes may still be running, and recovers them safely.
  platforms:
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: "${url%/}/$archive"
      sha256: "$(cut -d' ' -f1 "$archive.sha256")"
      bin: kubectl-stuck$suffix
MANIFEST
echo "Wrote $archive, its checksum and stuck.yaml to $out"

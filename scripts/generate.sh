#!/usr/bin/env bash
# Writes the files that are derived from others into deploy/, or into the directory given. A test compares the two.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-deploy}
mkdir -p "$out/chart/files"
version=$(scripts/version.sh)
chart=$(sed -e "s/^version: .*/version: $version/" -e "s/^appVersion: .*/appVersion: \"$version\"/" deploy/chart/Chart.yaml)
echo "$chart" >"$out/chart/Chart.yaml"
cp deploy/prometheus/rules.yaml dashboards/stuck-pods.json "$out/chart/files/"
{
  echo "# Generated from the chart by \`make generate\`. Do not edit."
  target/tools/bin/helm template stuck-pod-exporter deploy/chart --namespace stuck-pod-exporter --kubeconfig /dev/null |
    grep -v -e '^# Source:' -e '^$'
} >"$out/manifests.yaml"

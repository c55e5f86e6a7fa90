#!/usr/bin/env bash
# Installs pinned programs once in the user's cache, without root, and links them into target/tools/bin.
# Usage: install-tools.sh demo|test|lint
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${XDG_CACHE_HOME:-$HOME/.cache}/stuck-pod-exporter
bin=$PWD/target/tools/bin
mkdir -p "$tools" "$bin"

# conda_env DIRECTORY PACKAGE...
conda_env() {
  local prefix=$tools/$1 manager
  shift
  [ "$(cat "$prefix/.pinned" 2>/dev/null)" = "$*" ] && return
  manager=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "error: installing $* needs micromamba, mamba or conda" >&2
    exit 1
  }
  echo "Installing $*"
  rm -rf "$prefix"
  "$manager" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
  echo "$*" >"$prefix/.pinned"
}

# provide PACKAGE PROGRAM...: links each program into bin, from KUBEBUILDER_ASSETS if it is there.
provide() {
  local package=$1 program
  shift
  for program in "$@"; do
    if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -x "$KUBEBUILDER_ASSETS/$program" ]; then
      ln -sf "$(cd "$KUBEBUILDER_ASSETS" && pwd)/$program" "$bin/$program"
    else
      conda_env "${package%%=*}" "$package"
      ln -sf "$tools/${package%%=*}/bin/$program" "$bin/$program"
    fi
  done
}

control_plane() {
  provide etcd=3.4.16 etcd
  provide kubernetes-server=1.34.3 kube-apiserver
  provide kubernetes-client=1.34.3 kubectl
  provide prometheus=2.34.0 prometheus
}

helm() {
  provide kubernetes-helm=4.2.0 helm
}

# conda-forge has neither Prometheus 3 nor promtool, so they come from their Go module.
prometheus_3() {
  local module=github.com/prometheus/prometheus version=v0.316.0 build=$tools/prometheus-3
  ln -sf "$build/prometheus" "$bin/prometheus-3"
  ln -sf "$build/promtool" "$bin/promtool"
  [ "$(cat "$build/.pinned" 2>/dev/null)" = $version ] && return
  command -v go >/dev/null || provide go-nocgo=1.26 go
  echo "Building Prometheus 3 and promtool; this takes a few minutes, once"
  rm -rf "$build"
  mkdir "$build"
  (
    cd "$build"
    export CGO_ENABLED=0 GOFLAGS=-mod=mod
    go mod init tools
    go get "$module@$version"
    go build -tags remove_all_sd -o . "$module/cmd/prometheus" "$module/cmd/promtool"
  ) >"$build/log" 2>&1 || { tail "$build/log" >&2; exit 1; }
  echo $version >"$build/.pinned"
}

javascript() {
  command -v npm >/dev/null || provide nodejs=22 node npm
  local packages
  packages=$tools/js-$(sha256sum tests/js/package-lock.json | cut -c -16)
  if [ ! -e "$packages/node_modules/.package-lock.json" ]; then
    mkdir -p "$packages"
    cp tests/js/package.json tests/js/package-lock.json "$packages"
    npm ci --prefix "$packages" --ignore-scripts --no-audit --no-fund --loglevel error
  fi
  rm -rf tests/js/node_modules
  ln -s "$packages/node_modules" tests/js/node_modules
}

PATH=$PATH:$bin
case "${1:-}" in
  demo) control_plane ;;
  test)
    control_plane
    provide kubernetes-server=1.34.3 kube-controller-manager
    helm
    conda_env kubernetes-oldest kubernetes-server=1.25.3
    ln -sf "$tools/kubernetes-oldest/bin/kube-apiserver" "$bin/kube-apiserver-oldest"
    prometheus_3
    javascript
    ;;
  lint)
    provide cargo-deny=0.19.0 cargo-deny
    provide shellcheck=0.11.0 shellcheck
    helm
    javascript
    ;;
  *) echo "usage: $0 demo|test|lint" >&2; exit 2 ;;
esac

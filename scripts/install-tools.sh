#!/usr/bin/env bash
# Installs pinned programs once in the user's cache, without root, and links them into target/tools/bin.
# Usage: install-tools.sh demo|dist|bench|test|node|lint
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

# go_build DIRECTORY MODULE@VERSION ARGUMENT...: runs `go build` with the arguments, in a module that requires MODULE.
go_build() {
  local build=$tools/$1 module=$2
  shift 2
  [ "$(cat "$build/.pinned" 2>/dev/null)" = "${module#*@}" ] && return
  command -v go >/dev/null || provide go-nocgo=1.26 go
  echo "Building $module; this takes a few minutes, once"
  rm -rf "$build"
  mkdir "$build"
  (
    cd "$build"
    export CGO_ENABLED=0 GOFLAGS=-mod=mod
    go mod init tools && go get "$module" && go build -o . "$@"
  ) >"$build/log" 2>&1 || { tail "$build/log" >&2; exit 1; }
  echo "${module#*@}" >"$build/.pinned"
}

# conda-forge has neither Prometheus 3 nor promtool.
prometheus_3() {
  local module=github.com/prometheus/prometheus
  go_build prometheus-3 $module@v0.316.0 -tags remove_all_sd $module/cmd/prometheus $module/cmd/promtool
  ln -sf "$tools/prometheus-3/prometheus" "$bin/prometheus-3"
  ln -sf "$tools/prometheus-3/promtool" "$bin/promtool"
}

# conda-forge's etcd is too old for streaming lists, and for consistent reads from the watch cache.
etcd_3_6() {
  local module=go.etcd.io/etcd/server/v3
  go_build etcd-3.6 $module@v3.6.5 $module
  ln -sf "$tools/etcd-3.6/server" "$bin/etcd-3.6"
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
  demo)
    control_plane
    helm
    ;;
  dist) helm ;;
  bench)
    control_plane
    etcd_3_6
    javascript
    ;;
  test)
    control_plane
    provide kubernetes-server=1.34.3 kube-controller-manager kube-scheduler
    helm
    conda_env kubernetes-oldest kubernetes-server=1.25.3
    ln -sf "$tools/kubernetes-oldest/bin/kube-apiserver" "$bin/kube-apiserver-oldest"
    prometheus_3
    javascript
    ;;
  node)
    control_plane
    provide kubernetes-server=1.34.3 kube-controller-manager kubelet
    helm
    scripts/build-guest.sh system
    ;;
  lint)
    provide cargo-deny=0.19.0 cargo-deny
    provide shellcheck=0.11.0 shellcheck
    provide actionlint=1.7.12 actionlint
    helm
    javascript
    ;;
  *) echo "usage: $0 demo|dist|bench|test|node|lint" >&2; exit 2 ;;
esac

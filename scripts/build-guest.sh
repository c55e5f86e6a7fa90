#!/usr/bin/env bash
# Builds the disks of the QEMU guest of `make test-node`.
# Usage: build-guest.sh system          two kernels and the root disk, cached by their recipe, linked as target/guest
#        build-guest.sh host DIR AGENT  DIR/host.tar: the files in DIR/host, and the container images
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/stuck-pod-exporter
packages=systemd-sysv,dbus,containerd,runc,containernetworking-plugins,busybox-static,kmod,mount,e2fsprogs
packages+=,linux-image-cloud-amd64,tiny-initramfs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

digest() { sha256sum | cut -d' ' -f1; }

# Runs under fakeroot.
root_disk() {
  local debian=$1 linux=$2 out=$3 root=$4 release
  mkdir -p "$root" "$out"
  tar -xf "$debian" -C "$root"
  release=$(tar -tf "$linux" | sed -n 's|^./usr/lib/modules/\(.*\)/vmlinuz$|\1|p')
  tar -xf "$linux" -C "$root" "./usr/lib/modules/$release"
  (exec -a depmod "$root/bin/kmod" --basedir "$root" "$release")
  cp -r tests/node/root/. "$root"
  cp -L target/tools/bin/kubelet "$root/usr/local/bin"
  echo guest >"$root/etc/hostname"
  # With no file here the kubelet would zero the node's patched GPU capacity at each start.
  install -D /dev/null "$root/var/lib/kubelet/device-plugins/keep"
  cp "$root"/boot/vmlinuz-* "$out/old"
  cp "$root/usr/lib/modules/$release/vmlinuz" "$out/new"
  cp "$root/bin/busybox" "$out"
  rm -r "$root/var/log/journal"
  # Replaying a journal of the usual size after a reset takes minutes under emulation.
  mke2fs -q -t ext4 -J size=4 -d "$root" "$out/root.img" 3G >/dev/null
}

system() {
  local debian linux=$cache/guest-backported-linux.tar guest
  debian=$cache/guest-debian-$(echo $packages | digest | cut -c -16).tar
  if [ ! -e "$debian" ]; then
    echo "Building the guest's Debian; this takes a minute or two, once"
    mmdebstrap --quiet --variant=essential --include=$packages bookworm "$work/debian.tar"
    mv "$work/debian.tar" "$debian"
  fi
  # From Linux 6.19 on, a thread that wedges in exit is in no cgroup's list.
  if [ ! -e "$linux" ]; then
    # shellcheck disable=SC2016 # mmdebstrap gives the hook its argument.
    mmdebstrap --quiet --variant=extract --aptopt='APT::Default-Release "trixie-backports"' \
      --setup-hook='sed -i "1{p;s/ trixie / trixie-backports /}" "$1/etc/apt/sources.list"' \
      --include=linux-image-cloud-amd64 trixie "$work/linux.tar"
    mv "$work/linux.tar" "$linux"
  fi
  guest=$cache/guest-$(find -L scripts/build-guest.sh tests/node/{root,last_thread.rs} target/tools/bin/kubelet -type f -print0 |
    sort -z | xargs -0 cksum | digest | cut -c -16)
  if [ ! -e "$guest" ]; then
    fakeroot bash -euc "$(declare -f root_disk); root_disk \"\$@\"" - "$debian" "$linux" "$work/guest" "$work/root"
    rustc --edition 2024 -D warnings -C target-feature=+crt-static -C strip=symbols -o "$work/guest/last-thread" \
      tests/node/last_thread.rs
    rm -rf "$cache"/guest-????????????????
    mv "$work/guest" "$guest"
  fi
  ln -sfn "$guest" target/guest
}

# image NAME:TAG ROOT ENTRYPOINT OUT: writes what `docker save` would.
image() {
  local parts=$work/parts
  mkdir -p "$parts"
  tar --owner=0 --group=0 -cf "$parts/layer.tar" -C "$2" .
  printf '{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Entrypoint": %s},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' "$3" "$(digest <"$parts/layer.tar")" >"$parts/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["localhost/%s"], "Layers": ["layer.tar"]}]' "$1" >"$parts/manifest.json"
  tar -cf "$4" -C "$parts" manifest.json config.json layer.tar
}

host() {
  local dir=$1 agent=$2 applet
  install -D target/guest/busybox "$work/busybox/bin/busybox"
  for applet in sh sleep; do ln -s busybox "$work/busybox/bin/$applet"; done
  image pause:1 "$work/busybox" '["busybox", "sleep", "86400"]' "$dir/host/pause.tar"
  cp target/guest/last-thread "$work/busybox/bin"
  image busybox:1 "$work/busybox" '["sh"]' "$dir/host/busybox.tar"

  install -Ds "$agent" "$work/agent/stuck-pod-agent"
  ldd "$agent" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$work/agent"
  image agent:v1 "$work/agent" '[]' "$dir/host/agent.tar"
  tar -cf "$dir/host.tar" -C "$dir/host" .
}

case "${1:-}" in
  system) system ;;
  host) host "$2" "$3" ;;
  *) echo "usage: $0 system | host DIR AGENT" >&2; exit 2 ;;
esac

#!/usr/bin/env bash
# Packs statically linked programs as the Dockerfile does, into an OCI archive that `docker load` takes too.
# Usage: image.sh DIRECTORY_OF_PROGRAMS ARCHIVE. It needs Linux, and no container engine.
set -euo pipefail
programs=$1 archive=$2
version=$("$(dirname "$0")/version.sh")
arch=$(uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
mkdir -p "$stage/root/etc/ssl/certs" "$stage/image/blobs/sha256"

# The same files give the same archive.
pack() {
  (cd "$1" && tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -- *)
}

digest() {
  sha256sum "$stage/$1" | cut -d' ' -f1
}

# Stores a file as a blob, and prints the fields of its descriptor.
blob() {
  cp "$stage/$1" "$stage/image/blobs/sha256/$(digest "$1")"
  echo "\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"sha256:$(digest "$1")\", \"size\": $(wc -c <"$stage/$1")"
}

install "$programs"/stuck-pod-{exporter,quarantine,releaser,agent} "$stage/root"
# For an API server with a publicly signed certificate.
install -m 644 /etc/ssl/certs/ca-certificates.crt "$stage/root/etc/ssl/certs"
pack "$stage/root" >"$stage/layer"
gzip --no-name --keep "$stage/layer"

cat >"$stage/config" <<JSON
{"architecture": "$arch", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest layer)"]},
 "config": {"User": "65532:65532", "Env": ["STUCK_POD_LISTEN_ADDRESS=0.0.0.0:8080"], "ExposedPorts": {"8080/tcp": {}},
  "Entrypoint": ["/stuck-pod-exporter"], "Labels": {"org.opencontainers.image.version": "$version"}}}
JSON
cat >"$stage/manifest" <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(blob config config.v1+json)}, "layers": [{$(blob layer.gz layer.v1.tar+gzip)}]}
JSON
cat >"$stage/image/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{$(blob manifest manifest.v1+json),
 "annotations": {"org.opencontainers.image.ref.name": "stuck-pod-exporter:$version"}}]}
JSON
cat >"$stage/image/manifest.json" <<JSON
[{"Config": "blobs/sha256/$(digest config)", "Layers": ["blobs/sha256/$(digest layer.gz)"], "RepoTags": ["stuck-pod-exporter:$version"]}]
JSON
echo '{"imageLayoutVersion": "1.0.0"}' >"$stage/image/oci-layout"
pack "$stage/image" >"$archive"

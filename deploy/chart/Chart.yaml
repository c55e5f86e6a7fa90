apiVersion: v2
name: stuck-pod-exporter
description: Finds pods that have outlived their deletion deadline, and says why
# `make generate` takes both from Cargo.toml.
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"

.PHONY: dist check-release check-targets demo test-pure test test-slow test-system test-node test-release lint bench bench-outage bench-agent bench-quarantine soak generate

# Most tests spend their time waiting, so more of them run at once than a small machine has cores.
export RUST_TEST_THREADS ?= 8

demo:
	scripts/install-tools.sh demo
	cargo build --locked --bins --example demo
	"$${CARGO_TARGET_DIR:-target}/debug/examples/demo"

# Needs nothing but Rust.
test-pure:
	cargo test --locked --lib --test layout

test:
	scripts/install-tools.sh test
	cargo test --locked

# The tests that `make test` leaves out because they wait out real time.
test-slow:
	scripts/install-tools.sh test
	cargo test --locked --test e2e -- --ignored

# Needs Alertmanager and Chromium from the system's packages.
test-system:
	scripts/install-tools.sh test
	cargo test --locked --test system

# Needs QEMU, mmdebstrap and fakeroot from the system's packages.
test-node:
	scripts/install-tools.sh node
	cargo test --locked --test node -- --nocapture

# What a release must pass besides .ci/run. One step at a time: on a busy host the emulated node misses its timeouts.
check-release:
	scripts/check-install.sh
	$(MAKE) check-targets
	$(MAKE) test-release
	$(MAKE) test-slow
	$(MAKE) test-node

lint: export PATH := $(PATH):$(CURDIR)/target/tools/bin
lint:
	scripts/install-tools.sh lint
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/framing.rs tests/node/last_thread.rs
	cargo clippy --locked --workspace --all-targets --test system --test node --test release -- -D warnings
	target/tools/bin/cargo-deny --log-level error check licenses bans sources
	target/tools/bin/shellcheck scripts/*.sh .ci/run tests/node/root/usr/local/bin/* tests/node/root/usr/lib/cni/*
	target/tools/bin/actionlint .github/workflows/*.yml
	target/tools/bin/helm lint --strict --kubeconfig /dev/null deploy/chart
	tests/js/node_modules/.bin/eslint --config tests/js/eslint.config.js templates tests/js
	tests/js/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --target es2022 templates/status.js

# KUBE_STATE_METRICS=path adds the peer. PODS=5000 and ROUNDS=1 make it quick.
bench:
	scripts/install-tools.sh bench
	cargo bench --locked --bench footprint

bench-outage:
	scripts/install-tools.sh bench
	cargo bench --locked --bench outage

bench-agent:
	scripts/install-tools.sh demo
	cargo bench --locked --bench agent

bench-quarantine: export QUARANTINE = 1
bench-quarantine: bench

soak: export SOAK_MINUTES ?= 30
soak: bench

# DIST_URL=https://... says where you will host the archive.
dist:
	scripts/release.sh

# Runs the image's programs as its user, which takes root, and upgrades from the release before.
test-release: dist
	scripts/check-upgrade.sh

# Only Rust is checked, so `true` stands in for each target's C compiler.
check-targets: TARGETS = aarch64-apple-darwin x86_64-pc-windows-gnu
check-targets:
	rustup target add $(TARGETS)
	TARGET_CC=true TARGET_AR=true cargo check --locked --bin kubectl-stuck $(TARGETS:%=--target %)

generate:
	scripts/install-tools.sh test
	scripts/generate.sh

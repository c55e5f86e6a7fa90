# The programs are linked statically, so the runtime image needs nothing, not even a shell.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# Naming the target keeps the static flag away from build scripts and macros.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --path . --root /out \
      --target "$(rustc --print host-tuple)" --bin stuck-pod-exporter --bin stuck-pod-releaser \
      --bin stuck-pod-quarantine --bin stuck-pod-agent

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/bin/ /
# For an API server with a publicly signed certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENV STUCK_POD_LISTEN_ADDRESS=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["/stuck-pod-exporter"]

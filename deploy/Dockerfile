# Build this from the repository's root. docs/operating.md says how to run it.

FROM rust:1-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists \
    && useradd --system --uid 900 stepseal \
    && install --directory --owner stepseal --mode 0700 /data /keys
COPY --from=build /usr/local/bin/stepseal /usr/local/bin/
USER stepseal
ENV STEPSEAL_LOG=/data/log STEPSEAL_KEY_DIR=/keys
# Without the second volume, the signing key would be lost with the container.
VOLUME ["/data", "/keys"]
EXPOSE 4318
ENTRYPOINT ["stepseal"]
CMD ["serve", "--listen", "0.0.0.0:4318", "--tls-cert", "/tls/cert.pem", "--tls-key", "/tls/key.pem"]

# Build from the top of the repository: docker build --file deploy/Dockerfile --tag drover .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --locked --release --package drover && cp target/release/drover /drover

FROM debian:bookworm-slim
# Debian keeps only the newest version of each package, so pinned versions would stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ansible-core ca-certificates curl git openssh-client rsync tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --uid 10001 --create-home --home-dir /var/lib/drover drover
COPY --from=build /drover /usr/bin/drover
COPY config/drover.toml /etc/drover/drover.toml

USER 10001
WORKDIR /var/lib/drover
VOLUME /var/lib/drover
ENV DROVER_LISTEN=0.0.0.0:7440
EXPOSE 7440
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7440/readyz"]

# Tasks on `master` are detached from the daemon, so something else must reap them.
ENTRYPOINT ["tini", "--", "drover"]
CMD ["serve", "--config", "/etc/drover/drover.toml"]

# Run `make wheel`, and then from the top of the repository: docker build --file deploy/Dockerfile --tag drover .

# Any Debian whose Python is new enough for the ansible-core below.
ARG BASE=debian:trixie-slim
FROM $BASE

# Debian keeps only the newest version of each package, so pinned versions would stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client python3-venv rsync tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --uid 10001 --create-home --home-dir /var/lib/drover drover

# `ansible==15.0.0` adds the community's collections.
ARG PACKAGES=ansible-core==2.22.1
# For a package index whose certificate is from an authority of your own.
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN --mount=type=bind,source=target/wheels,target=/wheels \
    python3 -m venv /opt/drover && /opt/drover/bin/pip install --no-cache-dir /wheels/drover-*.whl $PACKAGES
COPY config/drover.toml /etc/drover/drover.toml

USER 10001
WORKDIR /var/lib/drover
VOLUME /var/lib/drover
ENV DROVER_LISTEN=0.0.0.0:7440 PATH=/opt/drover/bin:/usr/local/bin:/usr/bin:/bin LC_ALL=C.UTF-8
EXPOSE 7440
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7440/readyz"]

# Tasks on `master` are detached from the daemon, so something else must reap them.
ENTRYPOINT ["tini", "--", "drover"]
CMD ["serve", "--config", "/etc/drover/drover.toml"]

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
DASHBOARD := crates/daemon/dashboard
ANSIBLE := $(TARGET)/ansible
# The ansible-cores of `make test`. crates/testkit/src/ansible.rs has the same.
ANSIBLES := 2.14.18 2.19.15 2.22.1
# The last release of every minor version, each with the package `ansible` that has the collections of its time.
ALL_ANSIBLES := 2.14.18=7.7.0 2.15.13=8.7.0 2.16.20=9.13.0 2.17.14=10.7.0 2.18.19=11.13.0 2.19.15=12.3.0 \
	2.20.10=13.8.0 2.21.6=14.5.0 2.22.1=15.0.0
VERSIONS ?= $(foreach pair,$(ALL_ANSIBLES),$(firstword $(subst =, ,$(pair))))
# No one Python runs them all, so they do not use the machine's.
python_for = $(ANSIBLE)/python-$(if $(filter 2.1%,$(1)),3.11,3.13)
COBBLER := $(TARGET)/cobbler
PROVIDER := tests/operators/provider
PACKERS := $(TARGET)/packers
PORTABLE := $(TARGET)/portable/drover
LINTERS := $(TARGET)/linters
MYPY := $(LINTERS)/bin/mypy --config-file .ci/mypy.ini --cache-dir $(LINTERS)/cache
DENY := $(LINTERS)-rust/bin/cargo-deny
# The commit of the last release.
RELEASE ?= ca9d43b
RELEASED := $(abspath $(TARGET))/released/$(RELEASE)

# Most tests wait for servers rather than compute, so more of them can run at once than there are cores.
export RUST_TEST_THREADS ?= $(shell expr $$(nproc) + 2)

.PHONY: help build packages test simulate lint lint-rust lint-shell lint-python lint-dashboard demo parity bench deb
.PHONY: ansible every-ansible cobbler provider lint-dependencies record-release rolling-upgrade worker-faults wheel image

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-17s %s\n", $$1, $$2 }' Makefile

build: ## Build the optimised binary
	$(CARGO) build --locked --release --package drover

packages: ## Install the Debian packages that the tests need, without starting or enabling a service
	@.ci/install $$(sed 's/#.*//' tests/packages.txt)

ansible: $(ANSIBLES:%=$(ANSIBLE)/%/complete) $(ANSIBLE)/$(lastword $(ANSIBLES))/tools ## Install the versions of ansible-core that the tests use, in the target folder

$(ANSIBLE)/rattler/installed:
	@python3 -c 'import ensurepip' 2> /dev/null || .ci/install python3-venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check py-rattler==0.30.0
	touch $@

.PRECIOUS: $(ANSIBLE)/python-%/installed
$(ANSIBLE)/python-%/installed: | $(ANSIBLE)/rattler/installed
	$(ANSIBLE)/rattler/bin/python .ci/install_python.py $* $(abspath $(@D))
	touch $@

.SECONDEXPANSION:
$(ANSIBLE)/%/complete: | $$(call python_for,$$*)/installed
	$(call python_for,$*)/bin/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check ansible-core==$*
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
		$(patsubst $*=%,ansible==%,$(filter $*=%,$(ALL_ANSIBLES)))
	touch $@

$(ANSIBLE)/%/tools: tests/ansible/tools.txt $(ANSIBLE)/%/complete
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

every-ansible: packages $(VERSIONS:%=$(ANSIBLE)/%/complete) ## Run the tests that depend on ansible-core's version with every minor one, or with VERSIONS
	@ANSIBLE_CORES='$(VERSIONS)' .ci/with-sudo $(CARGO) test --locked --workspace --no-fail-fast --lib --test ansible -- with_each_ansible_core

cobbler: $(COBBLER)/cobbler.tar ## Pack the Cobbler that the tests unpack on their hosts, in the target folder

$(COBBLER)/cobbler.tar: tests/cobbler.txt
	@python3 -c 'import ensurepip' 2> /dev/null || .ci/install python3-venv
	python3 -m venv $(@D)/venv
	$(@D)/venv/bin/pip install --quiet --disable-pip-version-check --no-deps --use-pep517 --upgrade --target $(@D)/tree --requirement $<
	tar --create --file $@.new --directory $(@D)/tree .
	mv $@.new $@

provider: $(PROVIDER)/node_modules/.package-lock.json ## Install the OpenID provider at which the tests sign in

$(PROVIDER)/node_modules/.package-lock.json: $(PROVIDER)/package-lock.json
	@command -v npm > /dev/null || .ci/install npm
	cd $(PROVIDER) && npm ci --no-audit --no-fund

test: packages ansible cobbler provider ## Run every test, against throw-away servers and hosts
	@.ci/with-sudo $(CARGO) test --locked --workspace --no-fail-fast

simulate: ## Run 100,000 seeds of the simulator. SEEDS=N runs another number, SEED=N a single one
	SEEDS=$(or $(SEEDS),100000) $(CARGO) test --locked --release --package drover-runner --test simulation

worker-faults: packages ## Strike workers, daemons and the broker 1,000 times, or FAULTS times
	@FAULTS=$(or $(FAULTS),1000) .ci/with-sudo $(CARGO) test --locked --package drover --test workers -- --nocapture campaign

lint: lint-rust lint-dependencies lint-shell lint-python lint-dashboard ## Check the format, lints and types of all code

lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings

lint-dependencies: $(DENY)
	$(DENY) --locked --log-level error check --config .ci/deny.toml bans licenses sources

$(DENY):
	$(CARGO) install --locked --debug --root $(LINTERS)-rust cargo-deny@0.19.9

lint-shell:
	@.ci/install shellcheck
	{ git ls-files '*.sh'; git grep -lE '^#!/bin/(ba)?sh$$' .ci deploy; } | sort -u | xargs shellcheck

lint-python: $(LINTERS)/installed
	git ls-files '*.py' | xargs $(LINTERS)/bin/ruff format --config .ci/ruff.toml --no-cache --check
	git ls-files '*.py' | xargs $(LINTERS)/bin/ruff check --config .ci/ruff.toml --no-cache
	$(MYPY) crates/helper/python crates/transport/src/link/node/launcher.py crates/transport/src/link/terminal.py .ci/install_python.py
	git ls-files 'examples/*.py' | xargs -n 1 $(MYPY)

$(LINTERS)/installed: .ci/linters.txt
	@python3 -c 'import ensurepip' 2> /dev/null || .ci/install python3-venv
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

lint-dashboard:
	@command -v npm > /dev/null || .ci/install npm
	cd $(DASHBOARD) && npm ci --no-audit --no-fund && npm run lint
	cd $(DASHBOARD) && npx biome ci --error-on-warnings --config-path . $(CURDIR)/$(PROVIDER)/provider.js

demo: ## Start PostgreSQL, RabbitMQ and a daemon, send an example request and print its reports
	@.ci/install postgresql rabbitmq-server
	$(CARGO) build --locked --package drover --bin drover --package drover-testkit --example demo
	@$(TARGET)/debug/examples/demo $(TARGET)/debug/drover examples/tolerance.json examples/local.ini

parity: packages ansible ## Run drover's own actions and Ansible's on the same playbooks, and compare
	@.ci/with-sudo $(CARGO) test --locked --package drover --test parity
	SEEDS=$(or $(SEEDS),5000) $(CARGO) test --locked --package drover --test oracles

# In namespaces, so that the record names no real machine.
record-release: packages $(RELEASED)/drover ## Record what the commit RELEASE offers and stores, for tests/released
	RELEASED_TREE=$(RELEASED) RELEASED_DROVER=$(RELEASED)/drover RECORD=$(CURDIR)/tests/released/records/$(RELEASE) \
		unshare --mount --uts --pid --fork --mount-proc sh -ec 'hostname recorder; \
		echo recorder > $(RELEASED)/machine-id; [ ! -e /etc/machine-id ] || mount --bind $(RELEASED)/machine-id /etc/machine-id; \
		$(CARGO) test --locked --package drover --test record'

rolling-upgrade: packages $(RELEASED)/drover ## Run this version beside the commit RELEASE, on one database
	RELEASED_DROVER=$(RELEASED)/drover $(CARGO) test --locked --package drover --test rolling

$(RELEASED)/drover:
	mkdir -p $(RELEASED)
	git archive $(RELEASE) | tar --extract --directory $(RELEASED)
	cd $(RELEASED) && $(CARGO) build --locked --target-dir target --package drover
	cp $(RELEASED)/target/debug/drover $@

bench: packages ## Measure speed and scale. ROWS='ssh latency' picks rows, ROWS=list lists them
	@python3 -c 'import ensurepip' 2> /dev/null || .ci/install python3-venv
	@.ci/with-sudo $(CARGO) bench --locked --package drover --bench bench -- $(ROWS)

$(PACKERS)/installed: deploy/packers.txt
	@python3 -c 'import ensurepip' 2> /dev/null || .ci/install python3-venv
	python3 -m venv $(PACKERS)
	$(PACKERS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Zig links against glibc 2.17, whatever this machine has, and maturin checks that the binary needs no newer one.
wheel: $(PACKERS)/installed ## Build a wheel in target/wheels, whose binary runs with glibc 2.17 or later
	rm -rf $(TARGET)/wheels
	PATH="$(abspath $(PACKERS))/bin:$$PATH" maturin build --locked --release --zig --compatibility manylinux2014 --out $(TARGET)/wheels

$(PORTABLE): wheel
	rm -rf $(@D)
	python3 -m zipfile --extract $(TARGET)/wheels/drover-*.whl $(@D)
	install $(@D)/drover-*.data/scripts/drover $@

deb: $(PORTABLE) ## Build a Debian package of the wheel's binary, in target/debian
	@.ci/install dpkg-dev
	deploy/debian/build $(PORTABLE) $(TARGET)/debian

image: wheel ## Build the image `drover` from the wheel with buildah, and try it. BASE=IMAGE saves bootstrapping Debian
	@.ci/install buildah debootstrap
	@.ci/with-sudo deploy/build-image $(TARGET)/wheels $(BASE)

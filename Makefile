# Builds and tools live outside the checkout, so that a fresh clone does not compile the AWS SDK again.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nightshift
export CARGO_TARGET_DIR ?= $(CACHE)/target
LINT := $(CACHE)/tools/lint
WEB := $(CACHE)/tools/web
LAMBDA := $(CACHE)/tools/cargo-lambda
PEERS := $(CACHE)/tools/bench
AUDIT := $(CACHE)/tools/checkov
RELEASE := $(CARGO_TARGET_DIR)/nightshift
PYTHON := bench tools/ministack_gate.py tests/fixtures/release-1/make.py
SCRIPTS := crates/cli/src/page/templates/search.js
ASL_VALIDATOR := asl-validator@4.0.0
export PATH := $(CARGO_TARGET_DIR)/debug:$(LINT)/bin:$(LINT)/node_modules/.bin:$(PATH)

# AWS takes a JSONata expression in these two fields, which statelint does not know yet.
NUMBER_FOR_EXPRESSION := s/"(MaxConcurrency|Seconds)": "\{%[^"]*%\}"/"\1": 1/

PROJECT ?= examples/shop
SCHEDULES ?= 1000
HISTORIES ?= 10000
DAMAGED_FILES ?= 1000000
export NIGHTSHIFT_TEST_DATA ?= $(abspath ../shared/data)

export NPM_CONFIG_UPDATE_NOTIFIER := false

# Nothing but `deploy` and `test-aws` may reach AWS, whatever the caller has set.
OFFLINE := AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
	AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0

# $(call venv,FOLDER,REQUIREMENTS) installs once for each version of the requirements.
venv = cmp -s $(2) $(1)/installed || { python3 -m venv --clear $(1) && \
	$(1)/bin/pip install --quiet --disable-pip-version-check -r $(2) && cp $(2) $(1)/installed; }

.PHONY: demo build release dist check audit test test-stack test-parts test-aws soak soak-model soak-servers bench deploy named-environment lint-tools test-tools

demo: build
	@tools/install.sh venv postgres
	@$(OFFLINE) tools/demo.sh

# Always the whole workspace with its tests: any other selection would build the SDK with other features.
build:
	@tools/install.sh cc
	cargo build --locked --workspace --all-targets

# Optimised, and linked against a glibc that Lambda has.
release:
	@tools/install.sh cc venv
	@$(call venv,$(LAMBDA),tools/cargo-lambda.txt)
	PATH="$(LAMBDA)/bin:$$PATH" cargo lambda build --locked --release --package nightshift-functions --package nightshift \
		--lambda-dir $(CARGO_TARGET_DIR)/lambda
	@rm -rf $(RELEASE) && mkdir $(RELEASE) && cp LICENSE $(RELEASE)
	@for folder in $(CARGO_TARGET_DIR)/lambda/*; do cp $$folder/bootstrap $(RELEASE)/$${folder##*/}; done

dist: release
	@mkdir -p dist
	tar -czf dist/nightshift-linux-$$(uname -m).tar.gz -C $(CARGO_TARGET_DIR) nightshift

check: lint-tools
	@tools/install.sh cc npm
	@test -d $(LINT)/$(ASL_VALIDATOR) || { npm install --silent --no-save --prefix $(LINT) $(ASL_VALIDATOR) && mkdir $(LINT)/$(ASL_VALIDATOR); }
	! grep -rInE '^(<{7}|>{7}) ' --exclude-dir=.git --exclude-dir=target .
	cargo fmt --all --check
	tools/same-features.sh
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(OFFLINE) cfn-lint infra/template.yaml
	for machine in statemachine/*.asl.json; do sed 's/$${Partition}/aws/' $$machine >$(LINT)/machine.json && asl-validator --json-path $(LINT)/machine.json && \
		sed -i -E '$(NUMBER_FOR_EXPRESSION)' $(LINT)/machine.json && statelint $(LINT)/machine.json || { echo "in $$machine" >&2; exit 1; }; done
	shellcheck .ci/run tools/*.sh
	@mkdir -p $(WEB) && cp tools/web/* $(WEB) && { cmp -s $(WEB)/package.json $(WEB)/installed || { npm install --silent --prefix $(WEB) && cp $(WEB)/package.json $(WEB)/installed; }; }
	$(WEB)/node_modules/.bin/eslint --config $(WEB)/eslint.config.js $(SCRIPTS) tools/web/eslint.config.js
	$(WEB)/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --target es2022 --moduleDetection force $(SCRIPTS)
	ruff format --no-cache --config bench/pyproject.toml --check $(PYTHON)
	ruff check --no-cache --config bench/pyproject.toml $(PYTHON)
	mypy --config-file bench/pyproject.toml --cache-dir $(LINT)/mypy $(PYTHON)

audit:
	@tools/install.sh venv
	@$(call venv,$(AUDIT),tools/checkov.txt)
	$(OFFLINE) CKV_SKIP_PACKAGE_UPDATE_CHECK=true $(AUDIT)/bin/checkov --config-file infra/checkov.yaml --file infra/template.yaml

# `make test ONLY=word` runs the tests whose names hold that word.
test: build test-tools
	@$(MAKE) --no-print-directory --jobs=2 --keep-going test-stack test-parts

test-stack:
	$(OFFLINE) cargo test --locked --workspace --test e2e -- $(ONLY)

# These take the time in which the end-to-end tests wait.
test-parts:
	$(OFFLINE) nice -n 3 cargo test --locked --workspace --all-targets --no-fail-fast -- --skip e2e:: $(ONLY)
	test ! -d $(NIGHTSHIFT_TEST_DATA) || $(OFFLINE) cargo test --locked --workspace --test files --test standin -- --ignored $(ONLY)
	$(OFFLINE) ONLY=$(ONLY) tools/servers.sh mysql=8.0

test-aws: named-environment build release
	NIGHTSHIFT_TEST_PROJECT=$(abspath $(PROJECT)) NIGHTSHIFT_TEST_ENV=$(ENV) NIGHTSHIFT_TEST_PROGRAM=$(RELEASE)/nightshift \
		cargo test --locked --workspace --all-targets -- --ignored environment::on_the_named

# `make soak-model SEED=7` plays one history and shows each run. FIRST is the first seed of many.
soak-model: build test-tools
	for kind in history::every_run company::; do \
		$(OFFLINE) NIGHTSHIFT_MODEL_HISTORIES=$(HISTORIES) NIGHTSHIFT_MODEL_FIRST=$(FIRST) NIGHTSHIFT_MODEL_SEED=$(SEED) \
		NIGHTSHIFT_MODEL_TYPE=$(TYPE) cargo test --locked --workspace --test model -- $$kind || exit; done

soak-servers: build test-tools
	$(OFFLINE) tools/servers.sh postgresql=12 postgresql=18 mysql=8.0 mysql=9

soak: build test-tools $(if $(ONLY),,soak-servers soak-model)
	$(OFFLINE) NIGHTSHIFT_DAMAGED_FILES=$(DAMAGED_FILES) cargo test --locked --workspace --test files -- damage::$(ONLY)
	$(OFFLINE) NIGHTSHIFT_SOAK_SCHEDULES=$(SCHEDULES) cargo test --locked --workspace --all-targets -- --ignored soak::$(ONLY) --nocapture

# `make bench OPTIONS=--help` lists the options.
bench: release
	@tools/install.sh postgres mariadb java
	@$(call venv,$(PEERS),tools/bench.txt)
	@$(PEERS)/bin/python -B -m bench $(RELEASE)/nightshift $(CACHE)/bench $(OPTIONS)

deploy: named-environment release
	$(RELEASE)/nightshift deploy --project $(PROJECT) --env $(ENV)

named-environment:
	@test -n "$(ENV)" || { echo "Name an environment: make $(MAKECMDGOALS) ENV=prod PROJECT=path/to/project" >&2; exit 2; }

lint-tools:
	@tools/install.sh venv
	@$(call venv,$(LINT),tools/lint.txt)

test-tools: lint-tools
	@tools/install.sh postgres mariadb openssl chromium
	@tools/install.sh pgbouncer || echo "PgBouncer could not be installed, so its test is skipped" >&2

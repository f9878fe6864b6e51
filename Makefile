# Everything is static, so that the product, its tests and the lab share one build cache.
export CGO_ENABLED := 0

IMAGE ?= cni-migrate:dev
ARCH ?= $(shell go env GOARCH)
SHARD ?= 1/1
DIST ?= dist
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

SIM := go test ./e2e -count=1 -timeout=0 -parallel=4
LAB := go test -tags=lab -count=1 -timeout=0 -p=1 -v
# lab runs the real-lab tests that match a pattern, or says why it cannot.
lab = @if [ "$$(uname -s)" = Linux ] && [ "$$(id -u)" = 0 ]; then set -x; $(LAB) -run='$(1)' $(2); \
	else echo "Left out: the real-lab scenarios ($(1)), which need Linux and root."; $(3); fi

.PHONY: help build demo test unit e2e vm bench sweep verdicts lint docs image dist FORCE

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  %-8s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/migrate
	go build -o bin/migrate ./cmd/migrate

demo: ## Build a real cluster, migrate it under traffic, and remove it (needs root)
	@echo "Building migrate and the lab command; the first time, this takes some minutes."
	go build -o bin/ ./cmd/migrate ./e2e/cmd/lab
	bin/lab demo -migrate bin/migrate

unit: ## Run the tests that need no cluster
	go test $$(go list ./... | grep -v '/e2e$$')

test: unit ## Run all quick tests, the simulated cluster, and three real-lab scenarios
	go run ./e2e/cmd/lab programs
	$(SIM) -skip='TestSimKillSweep(With|From|Of|In)|TestSimTakesOver|TestSimUpstream|TestSimInstallers/(v3-crds|operator|kops|kubespray|microk8s|argocd)'
	$(call lab,^TestLab(MigratesVXLAN|WitnessCanFail|NodesRebootAndJoin)$$,./e2e/...,true)

e2e: ## Run every scenario, simulated and real (needs root)
	$(SIM)
	$(call lab,^TestLab,./e2e/...,false)

vm: ## Migrate a cluster with a node on the distribution's kernel, under emulation (needs root)
	$(call lab,^TestStockKernel$$,./e2e,false)

bench: ## Measure speed and memory, simulated and real (needs root, and over two hours)
	go test ./e2e/internal/fleet -run='^$$' -bench=. -benchtime=1x
	$(LAB) -run='^$$' -bench='Simulated|Translate|PlanOneNamespace' -benchtime=1x ./e2e
	$(LAB) -run='^$$' -bench=Lab -benchtime=1x ./e2e

sweep: ## Kill migrate at every point, on the simulated cluster; SHARD=K/N runs a part
	$(SIM) -v -run=TestSimKillSweep -sweep=all -sweep.shard=$(SHARD)

verdicts: ## Compare Calico's verdicts with Cilium's on 10,000 random sets of policies
	go test ./e2e/equivalence -count=1 -timeout=0 -v -run=TestVerdictsAreTheSame -sets=10000

# The linter's cache names files by their full path, so one that is shared reports on other checkouts, even deleted ones.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint: ## Run go vet, golangci-lint and shellcheck
	go vet -tags=lab ./...
	golangci-lint run
	shellcheck .ci/run $$(git ls-files '*.sh')

docs: ## Rewrite the generated parts of docs
	go test ./cmd/migrate -run=TestGeneratedDocsAreCurrent -update

image: bin/linux_$(ARCH)/migrate ## Write the image to dist/image.tar, named IMAGE, for ARCH
	mkdir -p '$(DIST)'
	go run ./internal/cmd/image -binary $< -arch $(ARCH) -tag '$(IMAGE)' -o '$(DIST)/image.tar'

# Each archive also holds the Linux binaries of the other PLATFORMS, for "migrate image push".
dist: image $(PLATFORMS:%=bin/%/migrate) ## Write an archive for each of PLATFORMS, the image and their checksums to dist
	rm -f '$(DIST)'/migrate_*.tar.gz
	set -e; for platform in $(PLATFORMS); do \
		cp LICENSE README.md bin/$$platform; ln -sf migrate bin/$$platform/kubectl-migrate; others=; \
		for arch in $(patsubst linux_%,%,$(filter linux_%,$(PLATFORMS))); do \
			[ $$platform != linux_$$arch ] || continue; \
			ln -f bin/linux_$$arch/migrate bin/$$platform/migrate-linux-$$arch; others="$$others migrate-linux-$$arch"; \
		done; \
		tar -czf '$(DIST)/migrate_$(VERSION)_'$$platform.tar.gz --owner=0 --group=0 -C bin/$$platform migrate kubectl-migrate LICENSE README.md $$others; \
	done
	cd '$(DIST)' && sha256sum migrate_*.tar.gz image.tar >checksums.txt

bin/%/migrate: FORCE
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) go build -trimpath -ldflags='-s -w -X main.version=$(VERSION)' -o $@ ./cmd/migrate

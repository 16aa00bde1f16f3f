VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS = -s -w -X main.release=$(VERSION)
PLATFORMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
GOLANGCI_LINT ?= golangci-lint
HELM ?= helm
FUZZ_TIME ?= 30s

# The last release. Its Go API and the marks that it writes must keep working.
RELEASED = 50e6ffd
RELEASED_BINARY = bin/keyferry-$(RELEASED)

# Runs what follows with the control plane's binaries, which are fetched or built the first time.
WITH_CLUSTER = assets=$$(e2e/tools/install.sh) && KUBEBUILDER_ASSETS=$$assets
# The same with kube-controller-manager, which only the tests need.
WITH_CONTROLLERS = assets=$$(e2e/tools/install.sh --controllers) && KUBEBUILDER_ASSETS=$$assets
E2E = $(WITH_CONTROLLERS) go test ./e2e -count=1 -parallel=32

.PHONY: help build build-race demo dev test test-unit test-e2e test-faults test-upgrade test-helm test-programs test-monitoring soak fuzz bench lint check-api manifest image deploy dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/keyferry
	@echo "Building bin/keyferry. The first build takes a few minutes."
	@go build -ldflags '$(LDFLAGS)' -o bin/keyferry .

build-race: ## Build bin/keyferry-race, which the end-to-end tests run
	go build -race -ldflags '$(LDFLAGS)' -o bin/keyferry-race .

demo: build ## Show keyferry on a local control plane, check what it shows, and stop
	@go build -o bin/demo ./e2e/cmd/demo
	@$(WITH_CLUSTER) bin/demo

dev: build ## Keep a local control plane and the daemon running; ARGS go to the daemon
	@go build -o bin/demo ./e2e/cmd/demo
	@$(WITH_CLUSTER) exec bin/demo -keep -- $(ARGS)

test: test-unit test-e2e ## Run the unit and end-to-end tests

test-unit: ## Run the unit tests with the race detector
	go test -race ./...

test-e2e: build-race ## Run the built daemon against a real API server
	$(E2E) -tags=e2e $(ARGS)

test-faults: build-race ## Run the slow tests: kills, outages and hand-overs
	$(E2E) -tags=e2e,faults -run='^TestFault' -timeout=30m $(ARGS)

test-upgrade: build-race $(RELEASED_BINARY) ## Upgrade from the last release, and roll back; needs git history
	export RELEASED_BINARY=$(RELEASED_BINARY); $(E2E) -tags=e2e,upgrade -run='^TestUpgrade' $(ARGS)

# Built without -race, since a race in a release can no longer be fixed.
$(RELEASED_BINARY):
	hack/at-commit.sh $(RELEASED) go build -buildvcs=false -ldflags '-X main.release=$(RELEASED)' -o '$(CURDIR)/$@' .

test-helm: build-race ## Test the example chart; needs Helm 4
	export HELM='$(HELM)'; $(E2E) -tags=e2e,helm -run='^TestHelm' $(ARGS)

test-programs: build-race ## Test Routes with HAProxy and truststores with Java; needs haproxy, keytool and openssl
	$(E2E) -tags=e2e,programs -run='^TestPrograms' $(ARGS)

test-monitoring: build-race ## Test the alerts and the dashboard; needs prometheus and promtool
	$(E2E) -tags=e2e,monitoring -run='^TestMonitoring' $(ARGS)

soak: build-race ## Run the model test long, from a new seed
	$(E2E) -tags=e2e -run='^TestModel' -timeout=0 -v -model.seed=$$(date +%s) -model.runs=24 -model.rounds=40 $(ARGS)

fuzz: ## Fuzz the annotation parsers and the PEM handling, for FUZZ_TIME each
	go test ./internal/dialect -run='^$$' -fuzz=FuzzParse -fuzztime=$(FUZZ_TIME)
	go test ./sync/internal/certs -run='^$$' -fuzz=FuzzPEM -fuzztime=$(FUZZ_TIME)

bench: build ## Measure speed and memory against a bare client (Linux, over an hour)
	@go build -o bin/bench ./e2e/cmd/bench
	@$(WITH_CLUSTER) bin/bench $(ARGS)

lint: ## Run go vet and golangci-lint on all code
	go vet -tags=e2e,faults,monitoring,upgrade,helm,programs ./...
	$(GOLANGCI_LINT) run

check-api: ## Check the exported Go API against the last release; needs git history
	hack/check-api.sh $(RELEASED)

manifest: ## Print the manifests as one file, with IMAGE if it is given
	@awk -v image='$(IMAGE)' 'FNR == 1 { print "---" } image != "" && $$1 == "image:" { sub(/image:.*/, "image: " image) } { print }' manifests/*.yaml

image: ## Build the image IMAGE with CONTAINER_TOOL
	$(if $(IMAGE),,$(error set IMAGE, such as IMAGE=registry.example.com/keyferry:$(VERSION)))
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

deploy: image ## Build and push IMAGE, and install it in kubectl's current cluster
	$(CONTAINER_TOOL) push $(IMAGE)
	$(MAKE) --silent --no-print-directory manifest | $(KUBECTL) apply -f -
	$(KUBECTL) --namespace=keyferry-system rollout status deployment/keyferry --timeout=5m

dist: ## Build the release archives, a one-file manifest and checksums in dist/
	rm -rf dist && mkdir dist
	$(MAKE) --silent --no-print-directory manifest > dist/keyferry.yaml
	set -e; for platform in $(PLATFORMS); do \
	  name=keyferry-$(VERSION)-$$platform; \
	  CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$$name/keyferry .; \
	  cp -R LICENSE README.md docs dist/keyferry.yaml dist/$$name; \
	  tar -C dist -czf dist/$$name.tar.gz $$name; \
	  rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz keyferry.yaml > SHA256SUMS

clean: ## Remove bin/ and dist/
	rm -rf bin dist

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS = -s -w -X main.release=$(VERSION)
PLATFORMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
DIST = dist
ARCHITECTURES = amd64 arm64
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
# hack/tool.sh installs a program the first time, and prints its path.
GOLANGCI_LINT ?= $(shell hack/tool.sh golangci-lint)
HELM ?= $(shell hack/tool.sh helm)
HELM3 ?= $(shell hack/tool.sh helm3)
ACTIONLINT ?= $(shell hack/tool.sh actionlint)
FUZZ_TIME ?= 2m
# By default Go may spend a minute on minimizing one input, which leaves no time for fuzzing.
FUZZ = go test -run='^$$' -fuzztime=$(FUZZ_TIME) -fuzzminimizetime=10x

# Each set of flags compiles all of client-go again. So everything is built as a release is, or else with RACE.
export GOFLAGS += -trimpath
export CGO_ENABLED = 0
RACE = CGO_ENABLED=1

# The releases, oldest first. The marks that each writes must keep working.
RELEASES = 50e6ffd f312161 4f0ad13
RELEASED_BINARIES = $(RELEASES:%=bin/keyferry-%)

# Runs what follows with the control plane's binaries, which are fetched or built the first time.
WITH_CLUSTER = assets=$$(e2e/tools/install.sh) && KUBEBUILDER_ASSETS=$$assets
# The same with kube-controller-manager, which only the tests need.
WITH_CONTROLLERS = assets=$$(e2e/tools/install.sh --controllers) && KUBEBUILDER_ASSETS=$$assets
# The tests mostly wait, so all of them start at once. They limit the control planes themselves.
E2E = $(WITH_CONTROLLERS) go test ./e2e -vet=off -count=1 -parallel=128
ALL_TAGS = e2e,faults,helm,monitoring,programs,release,upgrade

# The module that has the tools of a release, so that the daemon's does not depend on them.
TOOLS = go -C hack/tools
# This is no call of $(MAKE), because make -n runs every line that has one.
PRINT_MANIFEST = awk -v image='$(IMAGE)' -v sources='$(SOURCES)' 'FNR == 1 { print "---" } image != "" && $$1 == "image:" { sub(/image:.*/, "image: " image) } { print } \
  sources != "" && $$2 == "--leader-elect" { sub(/--leader-elect/, "\"--source-namespaces=" sources "\""); print }' manifests/*.yaml
WRITE_CHECKSUMS = cd $(DIST) && shasum -a 256 keyferry* > SHA256SUMS

ifneq ($(filter image push deploy,$(MAKECMDGOALS)),)
$(if $(IMAGE),,$(error set IMAGE, such as IMAGE=registry.example.com/keyferry:$(VERSION)))
endif

ifneq ($(filter deploy,$(MAKECMDGOALS)),)
$(if $(SOURCES),,$(error set SOURCES to the namespaces that may push to any other, such as SOURCES=platform; a single team writes SOURCES='*'. Before an upgrade, this version's "keyferry status" prints the value that covers your sources))
endif

.PHONY: FORCE check push release test-release lint-neighbours lint-workflows help build build-race demo dev test test-unit test-e2e test-faults test-upgrade test-helm test-programs test-monitoring test-argo test-neighbours test-node soak fuzz bench bench-quick lint manifest image deploy dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/keyferry
	@echo "Building bin/keyferry. The first build takes a few minutes."
	@go build -ldflags '$(LDFLAGS)' -o bin/keyferry .

build-race: ## Build bin/keyferry-race, which the end-to-end tests run
	$(RACE) go build -race -ldflags '$(LDFLAGS)' -o bin/keyferry-race .

demo: build ## Show keyferry on a local control plane, check what it shows, and stop
	@go build -o bin/demo ./e2e/cmd/demo
	@$(WITH_CLUSTER) bin/demo

dev: build ## Keep a local control plane and the daemon running; ARGS go to the daemon
	@go build -o bin/demo ./e2e/cmd/demo
	@$(WITH_CLUSTER) exec bin/demo -keep -- $(ARGS)

check: lint ## Run what every commit should pass: the linters, and the unit tests without the race detector
	GOGC=400 go test -vet=off $(ARGS) ./...

test: test-unit test-e2e ## Run the unit and end-to-end tests; with SUITES=all, also those of every test- target but argo, neighbours and node

test-unit: ## Run the unit tests with the race detector
	$(RACE) GOGC=400 GORACE=atexit_sleep_ms=0 go test -race -vet=off $(ARGS) ./...

test-e2e: build-race ## Run the built daemon against a real API server
ifeq ($(SUITES),all)
	$(TOOLS) build tool
	export HELM='$(HELM)' HELM3='$(HELM3)' RELEASED_BINARIES='$(RELEASED_BINARIES)'; $(E2E) -tags=$(ALL_TAGS) -timeout=45m $(ARGS)

# The release is compiled beforehand, so that the tests with time limits do not run beside a compiler.
test-e2e: $(RELEASED_BINARIES) $(ARCHITECTURES:%=bin/linux-%/keyferry)
else
	$(E2E) -tags=e2e $(ARGS)
endif

test-faults: build-race ## Run the slow tests: kills, outages and hand-overs
	$(E2E) -tags=e2e,faults -run='^TestFault' -timeout=30m $(ARGS)

test-upgrade: build-race $(RELEASED_BINARIES) ## Upgrade from each release, and roll back; needs git history
	export RELEASED_BINARIES='$(RELEASED_BINARIES)'; $(E2E) -tags=e2e,upgrade -run='^TestUpgrade' $(ARGS)

# Built without -race, since a race in a release can no longer be fixed.
$(RELEASED_BINARIES): bin/keyferry-%:
	hack/at-commit.sh $* go build -buildvcs=false -ldflags '-s -w -X main.release=$*' -o '$(CURDIR)/$@' .

test-helm: build-race ## Test the chart and the example chart
	export HELM='$(HELM)' HELM3='$(HELM3)'; $(E2E) -tags=e2e,helm -run='^TestHelm' $(ARGS)

test-release: build-race ## Build a release for Linux, push its image to loopback and run it; needs docker-registry
	export HELM='$(HELM)'; $(E2E) -tags=e2e,helm,release -run='^TestRelease' -timeout=30m $(ARGS)

test-programs: build-race ## Test certificates and stores with HAProxy, OpenSSL and Java; needs haproxy, openssl, python3 and a JDK
	$(E2E) -tags=e2e,programs -run='^TestPrograms' $(ARGS)

test-monitoring: build-race ## Test the alerts and the dashboard; needs prometheus and promtool
	$(E2E) -tags=e2e,monitoring -run='^TestMonitoring' $(ARGS)

test-argo: build-race ## Test restarts, waves and verify with the real Argo Rollouts controller, which is built the first time
	argo=$$(e2e/tools/argo/install.sh) && export ARGO_ROLLOUTS=$$argo && $(E2E) -tags=e2e,argo -run='^TestArgo' $(ARGS)

NEIGHBOURS = flux argocd cert-manager openshift
# The tests that write Routes run too, and each Route that keyferry writes there goes through OpenShift's validation.
ROUTE_TESTS = TestRoutes|TestWavesBesideTheOtherFeatures|TestIssuedSecretWorksWithTheOtherFeatures|TestInstallExamplesAndUninstall|TestProgramsHAProxy

test-neighbours: build-race ## Test with Flux's applier, Argo CD's engine, cert-manager and OpenShift's validation, which are built the first time; needs haproxy and a JDK
	programs=$$(e2e/tools/neighbours.sh $(NEIGHBOURS)) && export NEIGHBOURS=$$programs && $(E2E) -tags=e2e,programs,neighbours -run='^(TestNeighbours|$(ROUTE_TESTS))' $(ARGS)

lint-neighbours: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint-neighbours: ## Run golangci-lint on those four programs, which takes as long as building them
	set -e; for program in $(NEIGHBOURS); do (cd e2e/tools/$$program && $(GOLANGCI_LINT) run); done

NODE_TEST = bin/node.test -test.run='^TestNode' -test.parallel=16 -test.timeout=15m $(ARGS)

# The test is compiled first, since the node's network has no way out.
test-node: build ## Test the image and the chart on a real kubelet: a new local one, or the cluster in NODE_KUBECONFIG
	go test ./e2e -vet=off -tags=e2e,node -c -o bin/node.test
ifdef NODE_KUBECONFIG
	cd e2e && HELM='$(HELM)' NODE_KUBECONFIG='$(abspath $(NODE_KUBECONFIG))' ../$(NODE_TEST)
else
	rm -rf bin/node-image
	$(TOOLS) run ./image '$(CURDIR)/bin/node-image' test "$$(go env GOARCH)=$(CURDIR)/bin/keyferry"
	cd e2e && HELM='$(HELM)' ../hack/with-node.sh ../bin/node-image ../$(NODE_TEST)
endif

soak: build-race ## Run the model tests long, from a new seed
	go test ./sync ./sync/rotation ./sync/hub -run='^TestModel' -timeout=0 -model.seed=$$(date +%s) -model.runs=100 -model.decks=7 $(ARGS)
	go test ./sync -run='^TestInvalid' -timeout=0 -invalid.seeds=1000
	$(E2E) -tags=e2e -run='^TestModel' -timeout=0 -v -model.seed=$$(date +%s) -model.runs=24 -model.rounds=40 $(ARGS)

fuzz: ## Fuzz the annotation parsers, templates, the reading of files and the PEM handling, for FUZZ_TIME each
	$(FUZZ) -fuzz=FuzzParse ./internal/annotations
	$(FUZZ) -fuzz=FuzzTemplate ./internal/template
	$(FUZZ) -fuzz=FuzzErrors ./internal/cli/manifest
	$(FUZZ) -fuzz=FuzzAnyFile ./internal/cli/lint
	$(FUZZ) -fuzz=FuzzPEM ./internal/certs

# Linux may cache a newly written binary in 2 MiB pieces, and then counts its unused code as resident too. So dd drops it from the page cache.
bench: build ## Measure speed and memory against a bare client (Linux, about 80 minutes)
	@go build -o bin/bench ./e2e/cmd/bench
	@sync bin/keyferry && dd if=bin/keyferry iflag=nocache count=0 status=none
	@$(WITH_CLUSTER) bin/bench $(ARGS)

bench-quick: ARGS = -no-times -runs=1 -only='^(second|waves|stand-in)$$'
bench-quick: bench ## Check memory and counts of requests, in under five minutes (Linux)

# A cached finding keeps the path of the checkout that it was found in, and the exclusions go by path.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint: ## Check the format of all code, and run go vet and golangci-lint on it
	go vet -tags=$(ALL_TAGS),argo,neighbours,node ./...
	$(GOLANGCI_LINT) run
	$(GOLANGCI_LINT) fmt --diff $(NEIGHBOURS:%=e2e/tools/%)
	$(TOOLS) vet ./...
	cd hack/tools && $(GOLANGCI_LINT) run

lint-workflows: ## Check the GitHub Actions workflows
	$(ACTIONLINT) .github/workflows/*.yaml

manifest: ## Print the manifests as one file, with IMAGE and SOURCES if they are given
	@$(PRINT_MANIFEST)

image: ## Build the image IMAGE for this machine's architecture, with CONTAINER_TOOL
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

# Go knows whether a binary is up to date, and make does not.
bin/%/keyferry: FORCE
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) go build -ldflags '$(LDFLAGS)' -o $@ .

bin/image: $(ARCHITECTURES:%=bin/linux-%/keyferry)
	rm -rf $@
	$(TOOLS) run ./image '$(CURDIR)/$@' $(VERSION) $(foreach a,$(ARCHITECTURES),'$(a)=$(CURDIR)/bin/linux-$(a)/keyferry')

push: bin/image ## Build the image for amd64 and arm64 with Go alone, and push it as IMAGE
	$(TOOLS) tool crane push '$(CURDIR)/bin/image' $(IMAGE)

deploy: push ## Push IMAGE, and install it in kubectl's current cluster; SOURCES may push
	$(PRINT_MANIFEST) | $(KUBECTL) apply -f -
	$(KUBECTL) --namespace=keyferry-system rollout status deployment/keyferry --timeout=5m

dist: $(PLATFORMS:%=bin/%/keyferry) ## Build the archives, a one-file manifest and checksums in dist/
	mkdir -p $(DIST) && rm -f $(DIST)/keyferry* $(DIST)/SHA256SUMS*
	$(PRINT_MANIFEST) > $(DIST)/keyferry.yaml
	set -e; for platform in $(PLATFORMS); do \
	  name=keyferry-$(VERSION)-$$platform; \
	  mkdir $(DIST)/$$name; \
	  cp -R bin/$$platform/keyferry LICENSE README.md docs $(DIST)/keyferry.yaml $(DIST)/$$name; \
	  ln -s keyferry $(DIST)/$$name/kubectl-keyferry; \
	  tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
	  rm -r $(DIST)/$$name; \
	done
	$(WRITE_CHECKSUMS)

release: dist bin/image ## Add to dist/ the image for amd64 and arm64, the chart and an SBOM
	tar -C bin/image -cf $(DIST)/keyferry-$(VERSION)-image.tar oci-layout index.json blobs
	HELM='$(HELM)' hack/package-chart.sh $(DIST) $(VERSION) $(IMAGE)
	$(TOOLS) tool cyclonedx-gomod bin -json -std -version $(VERSION) -output '$(abspath $(DIST))/keyferry-$(VERSION).cdx.json' '$(CURDIR)/bin/linux-amd64/keyferry'
	$(WRITE_CHECKSUMS)

clean: ## Remove bin/ and dist/
	rm -rf bin dist

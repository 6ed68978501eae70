# One set of flags for build, test and lint: any other would compile Kubernetes again.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath -gcflags=all=-dwarf=false

SCENARIO ?= cns-flood
BACKEND ?= embedded
IMAGE ?= localhost/relapse:dev
ENGINE ?= $(or $(KIND_EXPERIMENTAL_PROVIDER),$(shell command -v podman || command -v docker))
# $(value) keeps a dollar sign in EXEC for the remediation's shell.
unexport EXEC
scenario: export RELAPSE_EXEC := $(value EXEC)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
DIST ?= dist
SEEDS ?= 40

LDFLAGS = -s -w -X github.com/relapse-harness/relapse/cli.linkedVersion=$(VERSION)
TEST = RELAPSE_BINARY='$(CURDIR)/bin/relapse' go test -vet=off -ldflags='-s -w'
SOURCES := go.mod go.sum $(shell find cmd cli batch harness internal pipeline scenarios sim ! -name '*_test.go')

.PHONY: build scenario demo test test-wide test-long test-long-sample test-changed test-race test-judge test-browser test-kind soak bench bench-doctor conformance dist image node-image generate schemas lint clean

build: bin/relapse

bin/relapse: $(SOURCES)
	@if test -e $@; then go build -ldflags='$(LDFLAGS)' -o $@ ./cmd/relapse; else ci/first-build.sh -ldflags='$(LDFLAGS)' -o $@ ./cmd/relapse; fi
	@touch $@

# kind's pods run this same program, so outside Linux it is built once more for them.
ifneq ($(shell uname -s),Linux)
POD_BINARY := bin/relapse-linux
endif

bin/relapse-linux: $(SOURCES)
	GOOS=linux go build -ldflags='$(LDFLAGS)' -o $@ ./cmd/relapse

scenario: bin/relapse $(if $(filter kind,$(BACKEND)),$(POD_BINARY))
	@bin/relapse run '$(SCENARIO)' --backend '$(BACKEND)' $(if $(NODE_IMAGE),--node-image '$(NODE_IMAGE)') $(if $(ISOLATE),--isolate='$(ISOLATE)') $${RELAPSE_EXEC:+--exec "$$RELAPSE_EXEC"}

demo: bin/relapse
	@bin/relapse demo '$(SCENARIO)' --backend '$(BACKEND)' $(if $(NODE_IMAGE),--node-image '$(NODE_IMAGE)') $(if $(ISOLATE),--isolate='$(ISOLATE)') $(if $(UI),--ui) $(if $(AUTO),--auto)

# The suites come last and alone, so that linking other packages' tests does not starve them.
test: bin/relapse
	$(TEST) -short $$(go list ./... | grep -v '/suites$$')
	$(TEST) -short -timeout 50m ./suites

test-wide: bin/relapse
	$(TEST) -count 1 -timeout 50m ./suites -ginkgo.timeout 50m -ginkgo.label-filter 'wide && !long'

test-long: bin/relapse
	$(TEST) -count 1 -timeout 2h ./suites -ginkgo.timeout 2h -ginkgo.label-filter long

test-long-sample: bin/relapse
	$(TEST) -count 1 -timeout 30m ./suites -ginkgo.timeout 30m -ginkgo.label-filter sampled

test-judge: bin/relapse
	bin/relapse verify --all
	bin/relapse verify --all --mutate
	bin/relapse verify --all --harm

test-changed: bin/relapse
	ci/verify-changed.sh

# The race detector needs cgo and compiles everything again, so it leaves out what links the control plane or runs the binary.
test-race:
	CGO_ENABLED=1 go test -race -short -vet=off -ldflags='-s -w' $$(ci/light-packages.sh)

test-browser: bin/relapse
	$(TEST) -tags browser -count 1 -timeout 15m ./suites/browser

test-kind: bin/relapse $(POD_BINARY)
	NODE_IMAGE='$(NODE_IMAGE)' IMAGE='$(IMAGE)' $(TEST) -tags kind -count 1 -timeout 50m -v ./suites/kind

soak: bin/relapse
	$(TEST) -tags soak -count 1 -timeout 3h -v ./suites -ginkgo.timeout 3h -ginkgo.label-filter soak -ginkgo.succinct -seeds '$(SEEDS)'

conformance: bin/relapse
	ci/conformance.sh

BASELINE := bin/baseline
BENCH_FLAGS := -baseline '$(CURDIR)/$(BASELINE)/bin'

$(BASELINE):
	micromamba create --quiet --yes --prefix '$(CURDIR)/$@' --channel conda-forge etcd kubernetes-server kubernetes-client

# BENCH=Large measures an incident at ten times its size.
BENCH ?= Embedded|Doctor
RUNS ?= 1
bench: bin/relapse | $(BASELINE)
	$(TEST) -timeout 1h -run '^$$' -bench '$(BENCH)' -benchtime $(RUNS)x ./suites $(BENCH_FLAGS)
	$(if $(NODE_IMAGE),$(TEST) -timeout 1h -run '^$$' -bench Kind -benchtime 1x ./suites $(BENCH_FLAGS) -node-image '$(NODE_IMAGE)',@echo "kind is left out: give NODE_IMAGE.")

bench-doctor: bin/relapse
	$(TEST) -timeout 30m -run '^$$' -bench Doctor -benchtime 5x ./suites

# GOOS and GOARCH choose the system. The binary is linked anew, since bin/relapse may have an older version in it.
dist:
	go build -ldflags='$(LDFLAGS)' -o bin/dist/relapse ./cmd/relapse
	$(if $(filter linux,$(shell go env GOOS)),rm -f bin/dist/relapse-linux,GOOS=linux go build -ldflags='$(LDFLAGS)' -o bin/dist/relapse-linux ./cmd/relapse)
	ci/dist.sh '$(or $(VERSION),devel)' '$(DIST)' bin/dist/*

image: $(or $(POD_BINARY),bin/relapse)
	mkdir -p bin/image && ln -f $< bin/image/relapse
	$(ENGINE) build --file ci/Containerfile $(if $(BASE),--build-arg 'BASE=$(BASE)') --tag '$(IMAGE)' bin/image

# Each of these packages has a test that fails when the files that it generates are stale.
generate schemas:
	go test -vet=off -ldflags='-s -w' -p 1 ./sim/internal/platform ./pipeline/internal/rules ./schemas ./scenarios -update

node-image:
	ci/node-image/build.sh '$(or $(NODE_IMAGE),localhost/relapse-node:v1.34.3)'

LINTER := bin/golangci-lint-v2.15.0/golangci-lint

$(LINTER):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

ACTIONLINT := bin/actionlint-v1.7.12/actionlint

$(ACTIONLINT):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

lint: $(LINTER) $(ACTIONLINT)
	$(ACTIONLINT) .github/workflows/*.yml ci/github/workflow.yml
	go vet -tags kind,browser,soak ./...
	$(LINTER) run

clean:
	rm -rf bin dist relapse-out

# One set of flags for build, test and lint: any other would compile Kubernetes again.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -gcflags=all=-dwarf=false

SCENARIO ?= cns-flood
BACKEND ?= embedded
# $(value) keeps a dollar sign in EXEC for the remediation's shell.
unexport EXEC
scenario: export RELAPSE_EXEC := $(value EXEC)

KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" { print $$2 }' go.mod)
SOURCES := go.mod go.sum $(shell find cmd harness internal pipeline scenarios ! -name '*_test.go')

.PHONY: build scenario test lint clean

build: bin/relapse

bin/relapse: $(SOURCES)
	@test -e $@ || echo "The first build compiles Kubernetes, etcd and CoreDNS: about 8 minutes on 2 cores, unless Go has them cached. Later builds take seconds."
	go build -ldflags="-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES) -X k8s.io/client-go/pkg/version.gitVersion=$(KUBERNETES)" -o $@ ./cmd/relapse
	@touch $@

scenario: bin/relapse
	@bin/relapse run '$(SCENARIO)' --backend '$(BACKEND)' $${RELAPSE_EXEC:+--exec "$$RELAPSE_EXEC"}

# One package at a time, so that linking the next does not starve the suites.
test: bin/relapse
	RELAPSE_BINARY='$(CURDIR)/bin/relapse' go test -vet=off -ldflags='-s -w' -p 1 -timeout 50m ./...

lint:
	go vet ./...
	golangci-lint run

clean:
	rm -rf bin relapse-out

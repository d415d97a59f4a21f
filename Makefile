# Every target fetches what it needs into ~/.cache/purelb. Only Go has to be installed.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
RELEASE_FLAGS = -trimpath -tags urfave_cli_no_docs,grpcnotrace -ldflags '-s -w -X purelb/internal/cli.release=$(VERSION)'
TOOL = go run ./internal/lab/tools/tool

.PHONY: build generate test lint demo bench

build: ## Build bin/purelb as it is released.
	CGO_ENABLED=0 go build $(RELEASE_FLAGS) -o bin/purelb .

generate: ## Rewrite the generated files.
	gen=$$($(TOOL) controller-gen) && "$$gen" crd paths=./crds/... output:crd:dir=crds/bases
	helm=$$($(TOOL) helm) && deploy/generate.sh "$$helm"

test: ## Run the unit, property and end-to-end tests, with the race detector.
	go test -race -timeout 20m ./...
	go test ./election -run RandomSchedules # All of them: under the race detector only a few run.

lint: ## Run the linters.
	lint=$$($(TOOL) golangci-lint) && "$$lint" run --allow-serial-runners

demo: ## Show a failover on a three-node cluster in private network namespaces.
	@go run ./internal/lab/demo

bench: build ## Measure against the targets. BENCH='pattern ...' picks scenarios; BENCH=-list names them.
	LAB_PURELB="$(CURDIR)/bin/purelb" go run ./internal/bench $(BENCH)

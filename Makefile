# Every target fetches what it needs into ~/.cache/purelb. Only Go has to be installed, and a C compiler for the tests.

# 1.2.3 on the tag v1.2.3, 1.2.3-5-gabc1234 after it, and 0.0.0-5-gabc1234 before any.
ifndef VERSION
VERSION := $(shell git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null | sed 's/^v//; t; s/^/0.0.0-'$$(git rev-list --count HEAD 2>/dev/null)'-g/' | grep . || echo 0.0.0)
endif
ARCHES ?= amd64 arm64 armv7
HOST_ARCH = $(patsubst arm,armv7,$(shell go env GOHOSTARCH))
BINARIES = $(ARCHES:%=bin/linux-%/purelb)
# Inlining is on only in the busy parts of the standard library: that makes the binary smaller, on disk and in memory.
SELDOM_RUN = net net/http/... crypto/tls crypto/x509/... encoding/... log/... regexp/... text/... vendor/...
RELEASE_BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags urfave_cli_no_docs,grpcnotrace -gcflags=all=-l -gcflags=std= $(SELDOM_RUN:%=-gcflags=%=-l) \
	-ldflags '-s -w -funcalign=4 -X purelb/internal/cli.release=$(VERSION)'
# GoBGP reads its sessions' flags without their lock. The detector leaves that library out, and checks all else.
# Without intrinsics it still sees GoBGP's atomic operations, and so takes no copy that they order for a race.
# The lab builds purelb with the same flags, which it reads from the test binary. That records only one -gcflags.
RACE = -race '-gcflags=github.com/osrg/gobgp/...=-race=false -d=ssa/intrinsics/off'
# The end-to-end tests mostly wait, so more run at once than a small machine has cores.
OVERLAP = -p 3 -parallel 3
# The property tests try the same cases in every run. RAPID_SEED=0 tries new ones, as a plain `go test` does.
export RAPID_SEED ?= 1
TOOL = go run ./test/lab/tools/tool

.PHONY: build generate test test-arm test-system lint demo bench image chart dist $(BINARIES)

build: ## Build bin/purelb as it is released.
	$(RELEASE_BUILD) -o bin/purelb .

generate: ## Rewrite the generated files.
	gen=$$($(TOOL) controller-gen) && "$$gen" crd paths=./crds/... output:crd:dir=crds/bases
	helm=$$($(TOOL) helm) && deploy/generate.sh "$$helm"
	go test ./internal/cli -count=1 -run TestCommandReference -update

test: ## Run the unit, property and end-to-end tests, with the race detector.
	go test $(RACE) $(OVERLAP) -timeout 25m $$(go list ./... | grep -v '/election$$')
	go test ./election # It starts no goroutine, and the race detector would make its simulation ten times slower.

# Both ARM builds start from an empty cache in CI, so most code is left unoptimised, which compiles much faster.
ARM_FLAGS = '-gcflags=all=-N -l -dwarf=false' '-gcflags=std=-l -dwarf=false' -gcflags=purelb/election=-dwarf=false '-ldflags=-s -w'
# Emulation is ten times slower, and cannot run the lab. So the slowest tests are left out, and of three packages a sample runs.
ARM_SLOW = ProblemsNameLine|SchemasAreUnderstood|TestContract|ManyRecords|CredentialsGoOnly
ARM_SAMPLE = HashIsPureLBs|TestRank|HelloFormat|TestPowerLoss|TestForeignHost|Golden|AReleasedRecord|Test1[0-6]|FlagsAreRead|MigrateFixtures|ValidateJSONShape
ARM_PACKAGES = $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' ./... | grep -Ev 'purelb/test/lab|^purelb(/election|/internal/cli|/.*/ucloud)? ' | cut -d ' ' -f 1)

test-arm: test-qemu-aarch64 test-qemu-arm ## Build for arm64 and 32-bit ARM, and run their unit tests under qemu-user.

test-qemu-%:
	qemu=$$($(TOOL) qemu-$*) && export CGO_ENABLED=0 GOARCH=$(patsubst aarch64,arm64,$*) GOARM=7 RAPID_CHECKS=5 && \
	go build $(ARM_FLAGS) -o /dev/null . && \
	go test $(ARM_FLAGS) -vet=off -exec "$$qemu" -skip '$(ARM_SLOW)' $(ARM_PACKAGES) && \
	go test $(ARM_FLAGS) -vet=off -exec "$$qemu" -run '$(ARM_SAMPLE)' ./election ./internal/cli ./internal/controller/ucloud

test-system: ## Run the image under kubelet and the package under systemd. The tests need root, and use sudo for it.
	$(MAKE) image dist ARCHES=$(HOST_ARCH) VERSION=$(VERSION) PUSH=
	$(TOOL) crane etcd kubelet helm containerd runc ptp >/dev/null
	go test -c -tags system -o bin/system.test ./test/e2e/system
	cd test/e2e/system && $$([ $$(id -u) = 0 ] || echo sudo -E) env "PATH=$$PATH" "HOME=$$HOME" \
		LAB_PURELB="$(CURDIR)/bin/linux-$(HOST_ARCH)/purelb" ../../../bin/system.test -test.v -test.timeout 15m $(TESTFLAGS)

lint: ## Run the linters.
	lint=$$($(TOOL) golangci-lint) && "$$lint" run --allow-serial-runners

demo: ## Show a drain and a failover on a three-node cluster in private network namespaces.
	@go run ./test/lab/demo

bench: build ## Measure against the targets. BENCH='pattern ...' picks scenarios; BENCH=-list names them.
ifndef BENCH
	go test ./election -count=1 -v -run ByClusterSize # The simulation of up to 50 nodes.
endif
	LAB_PURELB="$(CURDIR)/bin/purelb" go run ./test/bench $(BENCH)

image: $(BINARIES) ## Write the container image to dist/. PUSH=registry.example/purelb also pushes it, with Docker's logins.
	go run ./deploy/release/pack image $(VERSION) $(ARCHES)
	@echo "The image is named localhost/purelb:$(VERSION)"
ifdef PUSH
	rm -rf bin/oci && mkdir bin/oci && tar -xf dist/purelb_$(VERSION)_image.tar -C bin/oci
	crane=$$($(TOOL) crane) && "$$crane" push bin/oci "$(PUSH):$(VERSION)"
endif

chart: ## Write the Helm chart to dist/, with this version of the image PUSH as its default.
	rm -rf bin/chart && mkdir -p bin dist && cp -r deploy/chart bin/chart
	sed -i.bak -e 's|^  repository: .*|  repository: $(or $(PUSH),localhost/purelb)|' -e 's|^  tag: ""|  tag: "$(VERSION)"|' bin/chart/values.yaml && rm bin/chart/values.yaml.bak
	helm=$$($(TOOL) helm) && "$$helm" package bin/chart --version "$(VERSION)" --app-version "$(VERSION)" --destination dist

dist: $(BINARIES) ## Write archives, Debian packages and their checksums to dist/.
	go run ./deploy/release/pack dist $(VERSION) $(ARCHES)

$(BINARIES): bin/linux-%/purelb:
	GOOS=linux GOARCH=$(patsubst armv7,arm,$*) GOARM=7 $(RELEASE_BUILD) -o $@ .

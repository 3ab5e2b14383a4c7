GO        ?= go
VERSION   ?= $(shell deploy/package/version.sh)
# What `make dist` builds, and where.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist
# The race detector needs cgo, which Go turns off where there is no C compiler.
RACE      ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# Flags for `go test`, as in: make test TESTFLAGS='-run Drain -v'
TESTFLAGS ?=
# By default the linter is built from its pinned source, which takes minutes at first.
LINTER    ?= bin/golangci-lint
# Flags for the benchmarks, as in: make bench BENCH='-only failover -rounds 3'
BENCH     ?=
# Where `make bench-peers` installs the peers.
PEERS     ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/drover/peers
# Where the tests of the Slurm front keep Slurm and its clients.
SLURM     ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/drover/slurm
# How long `make sim` runs each simulation, and `make fuzz` each target; or one seed to replay.
FOR       ?= 1m
SEED      ?= 0
# How long `make failover` injects faults, for how many seeds from SEED, and which. ALL=1
# refuses to leave any out.
DURATION  ?= 3m
SEEDS     ?= 1
ONLY      ?=

# Go compiles every dependency afresh for each set of flags, so there are just two:
# $(RACE) for some tests, and $(STATIC) for all else.
export GOFLAGS := $(filter-out -trimpath,$(shell $(GO) env GOFLAGS)) -trimpath
STATIC := env CGO_ENABLED=0 $(GO)
# Vet is left to `make lint`. Most tests spend their time waiting, and not on a core.
TEST    = test -vet=off -parallel 4 $(TESTFLAGS)
SOAK    = -count 1 -timeout 0 -run TestSoak -v -for $(FOR) -seed $(SEED)
# The black-box tests share one binary, which each package would otherwise link for itself.
SHARED := env DROVER_TEST_BINARY='$(CURDIR)/bin/test/drover'
BROWSER_FOR_TESTS ?= chromium

.PHONY: build bin/test/drover dist test test-race test-upgrade test-services test-vm test-slurm slurm-oracle services lint sim sim-jobs sim-raft failover fuzz demo bench bench-peers generate

build:
	$(STATIC) build -ldflags '-X main.version=$(VERSION)' -o bin/drover ./cmd/drover

bin/test/drover:
	$(STATIC) build -buildvcs=false -o $@ ./cmd/drover

dist:
	@GO='$(GO)' deploy/package/build.sh '$(VERSION)' '$(DIST)' $(PLATFORMS)

# The race detector makes real daemons four times as slow, so of the tests that start
# them it gets only those about leaders. `make test-race` gives it all. The simulation, fsm
# and jobspec are costly, and have one thread.
test: bin/test/drover
	$(SHARED) $(STATIC) $(TEST) $$($(GO) list ./test/... | grep -v /test/upgrade) ./fsm/... ./node/internal/testing/sim ./node/jobspec/...
	$(GO) $(TEST) $(RACE) $$($(GO) list ./cluster/... ./cmd/... ./node/... | grep -v /jobspec)
	$(if $(RACE),$(GO) $(TEST) $(RACE) -run Leader ./test/failover)

test-race:
	$(GO) test -race -timeout 30m $(TESTFLAGS) ./...

# It needs git, and a clone whose history has the last release.
test-upgrade: bin/test/drover
	$(SHARED) $(STATIC) $(TEST) -count=1 ./test/upgrade

# It needs Linux, root and the programs that .ci/run installs. See also docs/storage.md.
test-services: bin/test/drover
	$(MAKE) dist DIST=bin/dist PLATFORMS=linux/$$($(GO) env GOHOSTARCH)
	$(STATIC) build -o bin/services ./test/services/serve
	$(SHARED) DROVER_TEST_DIST='$(CURDIR)/bin/dist' DROVER_TEST_BROWSER='$(BROWSER_FOR_TESTS)' \
		bin/services $(STATIC) $(TEST) -count=1 -tags browser \
		./test/hosts/... ./node/internal/jobfiles/outdir ./node/storage/... ./test/services/... ./test/dist/... ./test/ui/browser \
		./node/internal/jobfiles/attach ./node/internal/jobfiles/inputs ./cmd/drover/internal/hadoop/fsshell

# It needs Debian on amd64, root, qemu, mmdebstrap and micromamba. The guest is upgraded from the
# first of these packages to the second.
test-vm:
	$(MAKE) dist DIST=bin/vm/1 VERSION=1 PLATFORMS=linux/amd64
	$(MAKE) dist DIST=bin/vm/2 VERSION=2 PLATFORMS=linux/amd64
	DROVER_TEST_DEB='$(CURDIR)/bin/vm/1/drover_1_amd64.deb' DROVER_TEST_NEXT_DEB='$(CURDIR)/bin/vm/2/drover_2_amd64.deb' \
		$(STATIC) $(TEST) -count=1 -timeout 30m ./test/vm

# It needs Debian, root and micromamba. The cases that wait for time limits run beside the clients.
test-slurm: bin/test/drover
	test/slurm/install.sh '$(SLURM)' clients
	$(SHARED) $(STATIC) $(TEST) -count=1 ./test/slurm -run Slow -slow & slow=$$!; \
	$(SHARED) $(STATIC) $(TEST) -count=1 -parallel 8 -exec "'$(CURDIR)/test/slurm/sandbox.sh' '$(SLURM)' debian,conda" ./test/slurm/clients; \
	clients=$$?; wait $$slow && exit $$clients

# It checks the recordings in test/slurm against real Slurm, and needs Debian and root.
slurm-oracle:
	test/slurm/install.sh '$(SLURM)' slurm
	$(STATIC) test -vet=off -count=1 -exec "'$(CURDIR)/test/slurm/oracle.sh' '$(SLURM)'" ./test/slurm -run Cases -oracle -slow $(TESTFLAGS)

services:
	@$(STATIC) build -o bin/services ./test/services/serve
	@bin/services

lint: $(filter bin/golangci-lint,$(LINTER))
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) || exit; \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi
	$(STATIC) vet -tags browser ./...
	CGO_ENABLED=0 $(LINTER) run --allow-serial-runners --build-tags browser

bin/golangci-lint: test/tools/lint/go.mod
	$(STATIC) build -modfile=$< -o $@ tool

sim: sim-jobs sim-raft

sim-jobs:
	$(STATIC) test ./node/internal/testing/sim $(SOAK)

sim-raft:
	$(STATIC) test ./cluster $(SOAK)

failover: build
	@$(STATIC) build -o bin/chaos ./test/chaos
	@bin/chaos -seed $(SEED) -seeds $(SEEDS) -duration $(DURATION) -only '$(ONLY)' $(if $(ALL),-all)

fuzz:
	@grep -r -o --include='*_test.go' '^func Fuzz[A-Za-z]*' fsm node | while IFS=': ' read -r file _ target; do \
		echo "$$target, in $$file"; \
		$(STATIC) test -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FOR) "./$${file%/*}" </dev/null || exit; \
	done

demo: build
	@$(STATIC) run ./test/demo -drover bin/drover

bench: build
	@$(STATIC) build -o bin/loadgen ./node/internal/testing/loadgen
	@$(STATIC) run ./test/bench -drover bin/drover $(BENCH)

# It needs Debian and micromamba, and for Slurm root.
bench-peers: build
	@test/bench/peers.sh '$(PEERS)'
	@$(STATIC) run ./test/bench -drover bin/drover -peers '$(PEERS)' $(BENCH)

generate:
	$(GO) tool -modfile=test/tools/buf/go.mod buf generate
	$(STATIC) test ./cmd/drover/internal/cli -run TestReference -update

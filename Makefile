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
# How long `make sim` runs; or one seed for it to replay.
FOR       ?= 1m
SEED      ?= 0

# Go compiles every dependency afresh for each set of flags, so there are just two:
# $(RACE) for tests, and $(STATIC) for all else.
export GOFLAGS := $(filter-out -trimpath,$(shell $(GO) env GOFLAGS)) -trimpath
STATIC := env CGO_ENABLED=0 $(GO)

.PHONY: build dist test test-services services lint sim demo bench generate

build:
	$(STATIC) build -ldflags '-X main.version=$(VERSION)' -o bin/drover ./cmd/drover

dist:
	@GO='$(GO)' deploy/package/build.sh '$(VERSION)' '$(DIST)' $(PLATFORMS)

# The simulation leaves itself out of a run with the race detector, which it is too slow for.
# Vet is left to `make lint`.
test:
	$(GO) test -vet=off $(RACE) $(TESTFLAGS) ./...
	$(if $(RACE),$(STATIC) test -vet=off $(TESTFLAGS) ./node/internal/sim)

# It needs Linux, root and the programs that .ci/run installs. See also docs/storage.md.
test-services:
	$(MAKE) dist DIST=bin/dist PLATFORMS=linux/$$($(GO) env GOHOSTARCH)
	$(STATIC) build -o bin/services ./test/services/serve
	DROVER_TEST_DIST='$(CURDIR)/bin/dist' bin/services $(GO) test -vet=off $(RACE) $(TESTFLAGS) -count=1 \
		./test/hosts/... ./test/services/... ./node/storage/... ./test/dist/...

services:
	@$(STATIC) build -o bin/services ./test/services/serve
	@bin/services

lint: $(filter bin/golangci-lint,$(LINTER))
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) || exit; \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi
	$(STATIC) vet ./...
	CGO_ENABLED=0 $(LINTER) run --allow-serial-runners

bin/golangci-lint: test/tools/lint/go.mod
	$(STATIC) build -modfile=$< -o $@ tool

sim:
	$(STATIC) test ./node/internal/sim -count 1 -timeout 0 -run TestSoak -v -for $(FOR) -seed $(SEED)

demo: build
	@$(STATIC) run ./test/demo -drover bin/drover

bench: build
	@$(STATIC) run ./test/bench -drover bin/drover $(BENCH)

generate:
	$(GO) tool -modfile=test/tools/buf/go.mod buf generate
	$(STATIC) test ./cmd/drover/internal/cli -run TestReference -update

GO      ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# The race detector needs cgo, which Go turns off where there is no C compiler.
RACE    ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)
# Flags for the benchmarks, as in: make bench BENCH='-only failover -rounds 3'
BENCH   ?=
# How long `make sim` runs; or one seed for it to replay.
FOR     ?= 1m
SEED    ?= 0

.PHONY: build test test-services services lint sim demo bench generate

build:
	$(GO) build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/drover ./cmd/drover

test:
	$(GO) test $(RACE) ./...

# Both need micromamba, to install a real HDFS and a real S3 server: see docs/storage.md.
test-services:
	$(GO) build -o bin/services ./test/services/serve
	bin/services $(GO) test $(RACE) -count=1 ./node/storage/... ./test/services/...

services:
	@$(GO) build -o bin/services ./test/services/serve
	@bin/services

lint:
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) || exit; \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi
	$(GO) vet ./...
	GOOS=darwin $(GO) vet ./...
	$(GO) tool -modfile=test/tools/lint/go.mod golangci-lint run --allow-serial-runners

sim:
	$(GO) test ./node/internal/sim -count 1 -timeout 0 -run TestSoak -v -for $(FOR) -seed $(SEED)

demo: build
	@$(GO) run -trimpath ./test/demo -drover bin/drover

bench: build
	@$(GO) run -trimpath ./test/bench -drover bin/drover $(BENCH)

generate:
	$(GO) tool -modfile=test/tools/buf/go.mod buf generate

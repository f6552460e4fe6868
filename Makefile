BUF := github.com/bufbuild/buf/cmd/buf@v1.75.0
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
TOOLS := $(CURDIR)/.tools

.PHONY: build test lint bench generate servers servers-stop

build:
	go build -o lockstep ./cmd/lockstep

# Packages run two at a time: each starts clusters, whose elections need a free core.
test: servers
	CI=true go test -race -count=1 -p 2 -timeout 15m ./...

lint: $(TOOLS)/golangci-lint
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

bench:
	go test -run '^$$' -bench . -benchtime 1x ./internal/acceptance

generate: $(TOOLS)/buf
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go connectrpc.com/connect/cmd/protoc-gen-connect-go
	$(TOOLS)/buf generate

servers:
	scripts/servers.sh start

servers-stop:
	scripts/servers.sh stop

$(TOOLS)/buf:
	GOBIN=$(TOOLS) go install $(BUF)

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(GOLANGCI_LINT)

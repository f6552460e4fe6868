BUF := github.com/bufbuild/buf/cmd/buf@v1.75.0
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
TOOLS := $(CURDIR)/.tools
# Tests that spend their time on syncs run five times as fast with their files in memory.
IN_MEMORY := TMPDIR=$(firstword $(wildcard /dev/shm) /tmp) GOGC=400
SIMULATION := ./internal/chaos/simulation
SIMULATE := $(IN_MEMORY) nice -n 19 go test $(SIMULATION) -vet=off -count=1 -timeout 0 -run TestSchedules -args
# These tests are about volume, and the race detector would triple their time. Others run the same code with it.
BULK := Test(AdoptionOfKillrVideo|AnImportEndsWhole|BenchRun|OtherTablesTakeCommits|Catalogue|ChaosOn|Chinook|EveryNodeIsReplaced|PaperCaseStudy|CommitsThatAwaitPromotion|OnlyTheStoreThatIsBehind|OverloadAtItsEdges|Each.*FailsInTurn|OutcomesMarks|RandomModelsOnBolt|RandomAdoptions|RandomSchemas|ADraftTooLarge|RequestSize|Read.*TheLimit)
# Linking every package's tests only to run none of them would take a minute.
BULK_PACKAGES = $(sort $(dir $(shell grep -rlE --include='*_test.go' '^func $(BULK)' .)))
FUZZ := go test -run '^$$' -fuzztime 5m -fuzzminimizetime 1s -fuzz

.PHONY: build dist test-install python test test-real test-simulated lint bench paper mutants oracle soak fuzz generate browser screenshot servers servers-stop

build:
	go build -o lockstep ./cmd/lockstep

dist:
	scripts/dist.sh

test-install:
	PLATFORMS=$${PLATFORMS:-$$(go env GOOS)/$$(go env GOARCH)} scripts/dist.sh
	scripts/test-install.sh

# What has no clock to race takes the time in which the other tests wait for elections.
test:
	$(MAKE) --no-print-directory --jobs 3 --keep-going browser test-real test-simulated

# Packages run two at a time: each starts clusters, whose elections need a free core.
# The race detector would have each sleep for a second after its last test.
test-real: servers python
	CI=true GORACE=atexit_sleep_ms=0 go test -race -vet=off -count=1 -p 2 -timeout 15m -skip '^$(BULK)' ./...
	CI=true go test -vet=off -count=1 -p 2 -run '^$(BULK)' $(filter-out $(SIMULATION)/,$(BULK_PACKAGES))

test-simulated:
	$(IN_MEMORY) nice -n 19 go test -vet=off -count=1 -timeout 0 -run '^$(BULK)' $(SIMULATION)
	$(SIMULATE) -schedules 500

lint: $(TOOLS)/golangci-lint
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

bench: servers
	go test -run '^$$' -bench . -benchtime 1x -p 1 ./internal/acceptance ./internal/planner

paper: servers
	go test -count=1 -v -run TestPaperCaseStudy ./internal/acceptance

mutants: servers
	scripts/mutants.sh

oracle:
	for seed in $$(seq 0 500 9500); do \
		$(IN_MEMORY) go test ./internal/oracle -count=1 -run OnBolt -seed $$seed -sequences 500 -lift-sequences 100 -adoptions 50 || exit; \
	done

soak:
	$(SIMULATE) -schedules 20000
	scripts/soak.sh

fuzz:
	$(FUZZ) FuzzParse ./schema/cql
	$(FUZZ) FuzzCompile ./internal/model
	$(FUZZ) FuzzRead ./internal/txfile
	$(FUZZ) FuzzRead ./internal/tabular
	$(FUZZ) FuzzUnmarshalStaged ./internal/codec

generate: $(TOOLS)/buf
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go connectrpc.com/connect/cmd/protoc-gen-connect-go
	$(TOOLS)/buf generate

browser:
	scripts/browser.sh install

screenshot: browser servers
	go test -count=1 ./internal/console -run TestPortrait -portrait $(CURDIR)/docs/console.png

servers:
	scripts/servers.sh start

servers-stop:
	scripts/servers.sh stop

python: $(TOOLS)/python/requirements.txt

# The copy says that the installation is complete, and of what.
$(TOOLS)/python/requirements.txt: examples/python/requirements.txt
	python3 -m venv --clear --without-pip $(@D)
	python3 -m pip --python $(@D) install --quiet --disable-pip-version-check --no-compile --only-binary :all: --requirement $<
	cp $< $@

$(TOOLS)/buf:
	GOBIN=$(TOOLS) go install $(BUF)

# Inlining would cost more time in its build than it saves in a run. The standard
# library is left as it is, because the tests need it compiled too.
UNINLINED := $(foreach host,github.com golang.org google.golang.org honnef.co,-gcflags='$(host)/...=-l -dwarf=false')
$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(UNINLINED) -ldflags='-s -w' $(GOLANGCI_LINT)

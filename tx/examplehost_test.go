package tx_test

import (
	"context"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/lockstep-tx/lockstep/tx"
	"github.com/lockstep-tx/lockstep/tx/txtest"
)

// exampleClient starts the bank for an example, which has no test to give to txtest.
func exampleClient() (client *tx.Client, stop func()) {
	host := &exampleHost{}
	client = txtest.New(host, txtest.Stores{"bank": ddl}).Client()
	t := tx.Begin(client)
	t.Insert(accounts, Account{1, "Ada", 100})
	if _, err := t.Commit(context.Background()); err != nil {
		log.Panic(err)
	}
	return client, func() {
		for _, cleanup := range slices.Backward(host.cleanups) {
			cleanup()
		}
	}
}

// exampleHost is as much of a test as txtest uses.
type exampleHost struct {
	testing.TB
	cleanups []func()
}

func (*exampleHost) Helper()                           {}
func (*exampleHost) Context() context.Context          { return context.Background() }
func (*exampleHost) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (h *exampleHost) Cleanup(cleanup func())          { h.cleanups = append(h.cleanups, cleanup) }

func (h *exampleHost) TempDir() string {
	dir, err := os.MkdirTemp("", "lockstep-example-")
	if err != nil {
		log.Panic(err)
	}
	h.Cleanup(func() { _ = os.RemoveAll(dir) }) // a leftover fails no example
	return dir
}

// Command bank moves money between two accounts, at most once for each reference.
//
// With `lockstep dev` running:
//
//	lockstep schema apply local examples/bank/schema.cql
//	lockstep exec examples/bank/open.jsonl
//	go run ./examples/bank -from 1 -to 2 -cents 450 -ref lunch
//	lockstep scan local.entries
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/lockstep-tx/lockstep/tx"
)

type account struct {
	ID    int
	Owner string
	Cents int64 `lockstep:"balance"`
}

type entry struct {
	Account   int
	At        time.Time
	Reference string
	Cents     int64 `lockstep:"amount"`
}

type transfer struct {
	from, to  int
	cents     int64
	reference string
}

var (
	errIncomplete = errors.New("a transfer needs two different accounts, -cents above 0 and a -ref")
	errFunds      = errors.New("insufficient funds")
)

// pay changes two balances and writes two entries, or does nothing.
func pay(ctx context.Context, client *tx.Client, p transfer) (tx.Receipt, error) {
	if p.from == p.to || p.cents <= 0 || p.reference == "" {
		return tx.Receipt{}, errIncomplete
	}
	now := time.Now().Truncate(time.Millisecond) // all that a timestamp column holds
	return tx.Run(ctx, client, func(ctx context.Context, t *tx.Tx) error {
		var payer account
		if err := t.Get(ctx, "local.accounts", tx.Row{"id": p.from}, &payer); err != nil {
			return err
		}
		if payer.Cents < p.cents {
			return fmt.Errorf("%w: %s has %d cents", errFunds, payer.Owner, payer.Cents)
		}
		payer.Cents -= p.cents
		t.Put("local.accounts", payer)
		// The payee is not read, so payments to one account never conflict.
		t.Update("local.accounts", tx.Row{"id": p.to}, tx.Add(tx.Row{"balance": p.cents}))
		t.Insert("local.entries", entry{p.from, now, p.reference, -p.cents})
		t.Insert("local.entries", entry{p.to, now, p.reference, p.cents})
		return nil
	}, tx.WithKey(p.reference))
}

func run(ctx context.Context, addrs []string, p transfer) (string, error) {
	client, err := tx.Dial(ctx, tx.Config{Addrs: addrs})
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()

	receipt, err := pay(ctx, client, p)
	switch {
	case err != nil:
		return "", err
	case receipt.Duplicate:
		return p.reference + " was paid before", nil
	default:
		return fmt.Sprintf("paid %d cents for %s", p.cents, p.reference), nil
	}
}

func main() {
	var p transfer
	flag.IntVar(&p.from, "from", 1, "the account that pays")
	flag.IntVar(&p.to, "to", 2, "the account that is paid")
	flag.Int64Var(&p.cents, "cents", 450, "the amount")
	flag.StringVar(&p.reference, "ref", "lunch", "what it is for; a repeat pays nothing")
	flag.Parse()
	log.SetFlags(0)

	addrs := strings.Split(cmp.Or(os.Getenv("LOCKSTEP_ADDR"), "127.0.0.1:7400"), ",")
	result, err := run(context.Background(), addrs, p)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
}

package tx_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/lockstep-tx/lockstep/tx"
)

func ExampleRun() {
	client, stop := exampleClient() // in a program, tx.Dial
	defer stop()

	_, err := tx.Run(context.Background(), client, func(ctx context.Context, t *tx.Tx) error {
		var a Account
		if err := t.Get(ctx, "bank.accounts", tx.Row{"id": 1}, &a); err != nil {
			return err
		}
		if a.Balance < 30 {
			return errors.New("insufficient funds")
		}
		a.Balance -= 30
		t.Put("bank.accounts", a)
		t.Insert("bank.entries", Entry{Account: 1, Seq: 1, Amount: -30})
		return nil
	})
	if err != nil {
		log.Panic(err)
	}

	var a Account
	err = tx.Begin(client).Get(context.Background(), "bank.accounts", tx.Row{"id": 1}, &a)
	fmt.Println(a.Owner, a.Balance, err)
	// Output: Ada 70 <nil>
}

func ExampleBegin() {
	client, stop := exampleClient()
	defer stop()

	t := tx.Begin(client)
	t.Insert("bank.entries", tx.Row{"account": 1, "seq": 1, "amount": 50})
	t.Insert("bank.accounts", tx.Row{"id": 1, "owner": "Grace", "balance": 50})
	switch _, err := t.Commit(context.Background()); {
	case errors.Is(err, tx.ErrExists):
		fmt.Println("the account exists, so neither row was written")
	case err != nil:
		log.Panic(err)
	}
	// Output: the account exists, so neither row was written
}

func ExampleWithKey() {
	client, stop := exampleClient()
	defer stop()

	for range 2 {
		t := tx.Begin(client, tx.WithKey("request-7"))
		t.Update("bank.accounts", tx.Row{"id": 1}, tx.Add(tx.Row{"balance": 10}))
		receipt, err := t.Commit(context.Background())
		fmt.Println(receipt.Duplicate, err)
	}
	// Output:
	// false <nil>
	// true <nil>
}

func ExampleScanAs() {
	client, stop := exampleClient()
	defer stop()

	t := tx.Begin(client)
	for seq := range 5 {
		t.Put("bank.entries", Entry{Account: 1, Seq: seq, Amount: int64(10 * seq)})
	}
	latest := tx.ScanAs[Entry](context.Background(), t, "bank.entries", tx.Row{"account": 1},
		tx.Below("seq", 4), tx.Reverse(), tx.Limit(2))
	for entry, err := range latest {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(entry.Seq, entry.Amount)
	}
	// Output:
	// 3 30
	// 2 20
}

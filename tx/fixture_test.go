package tx_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lockstep-tx/lockstep/tx"
	"github.com/lockstep-tx/lockstep/tx/txtest"
)

const (
	accounts = "bank.accounts"
	entries  = "bank.entries"
	profiles = "bank.profiles"

	ddl = `
CREATE TABLE accounts (id int PRIMARY KEY, owner text, balance bigint);
CREATE TABLE "entries" (account int, seq int, amount bigint, currency text STATIC, PRIMARY KEY (account, seq));
CREATE TABLE latest (account int, seq int, PRIMARY KEY (account, seq)) WITH CLUSTERING ORDER BY (seq DESC);
CREATE TABLE visits (page text PRIMARY KEY, hits counter);
CREATE TYPE address (street text, zip int);
CREATE TABLE profiles (user_id int PRIMARY KEY, nick text, joined timestamp, home frozen<address>,
    tags set<text>, logins list<int>, limits map<text, int>);`
)

type Account struct {
	ID      int
	Owner   string
	Balance int64
}

type Entry struct {
	Account, Seq int
	Amount       int64
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bank is a cluster in which account 1 is Ada's and holds 100.
type bank struct {
	*txtest.Cluster
	t *testing.T
}

func newBank(t *testing.T) bank {
	b := bank{txtest.New(t, txtest.Stores{"bank": ddl}), t}
	b.write(func(w *tx.Tx) { w.Insert(accounts, Account{1, "Ada", 100}) })
	return b
}

func (b bank) begin(options ...tx.Option) *tx.Tx { return tx.Begin(b.Client(), options...) }

func (b bank) try(writes func(*tx.Tx), options ...tx.Option) (tx.Receipt, error) {
	w := b.begin(options...)
	writes(w)
	return w.Commit(b.t.Context())
}

func (b bank) write(writes func(*tx.Tx), options ...tx.Option) tx.Receipt {
	b.t.Helper()
	receipt, err := b.try(writes, options...)
	require.NoError(b.t, err)
	return receipt
}

func (b bank) balance() int64 {
	b.t.Helper()
	return get[Account](b.t, b.begin(), accounts, id(1)).Balance
}

func id(n int) tx.Row { return tx.Row{"id": n} }

// deposit adds 10 to account 1, so that its balance counts the times that it was applied.
func deposit(w *tx.Tx) { w.Update(accounts, id(1), tx.Add(tx.Row{"balance": 10})) }

func get[T any](t *testing.T, r *tx.Tx, table string, key tx.Row) (row T) {
	t.Helper()
	require.NoError(t, r.Get(t.Context(), table, key, &row))
	return row
}

// seqs scans account 1's partition, and returns the clustering column.
func seqs(t *testing.T, r *tx.Tx, table string, options ...tx.ScanOption) (found []int) {
	t.Helper()
	for row, err := range tx.ScanAs[struct{ Seq int }](t.Context(), r, table, tx.Row{"account": 1}, options...) {
		require.NoError(t, err)
		found = append(found, row.Seq)
	}
	return found
}

// requireOnly checks that err is each of the errors given, and no other of the package's.
func requireOnly(t *testing.T, err error, want ...error) {
	t.Helper()
	require.Error(t, err)
	var got []error
	for _, kind := range []error{
		tx.ErrAborted, tx.ErrNotFound, tx.ErrExists, tx.ErrCondition, tx.ErrConflict,
		tx.ErrInvalid, tx.ErrUnavailable, tx.ErrDone, tx.ErrCommitted, tx.ErrExpired,
	} {
		if errors.Is(err, kind) {
			got = append(got, kind)
		}
	}
	require.ElementsMatch(t, want, got, err.Error())
}

func requireUnknown(t *testing.T, err error) (id string) {
	t.Helper()
	var unknown *tx.UnknownError
	require.ErrorAs(t, err, &unknown)
	require.ErrorContains(t, err, unknown.ID)
	requireOnly(t, err)
	return unknown.ID
}

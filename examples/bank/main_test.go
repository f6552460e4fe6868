package main

import (
	_ "embed"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/tx"
	"github.com/lockstep-tx/lockstep/tx/txtest"
)

//go:embed schema.cql
var schema string

var lunch = transfer{from: 1, to: 2, cents: 70, reference: "lunch"}

func openBank(t *testing.T) *txtest.Cluster {
	cluster := txtest.New(t, txtest.Stores{"local": schema})
	open := tx.Begin(cluster.Client())
	open.Insert("local.accounts", account{1, "Ada", 100})
	open.Insert("local.accounts", account{2, "Grace", 0})
	_, err := open.Commit(t.Context())
	require.NoError(t, err)
	return cluster
}

// requirePaid checks that both tables show so many cents gone from account 1 to account 2.
func requirePaid(t *testing.T, cluster *txtest.Cluster, cents int64) {
	t.Helper()
	read := tx.Begin(cluster.Client())
	balances, sums := map[int]int64{}, map[int]int64{1: 0, 2: 0}
	for a, err := range tx.ScanAs[account](t.Context(), read, "local.accounts", nil) {
		require.NoError(t, err)
		balances[a.ID] = a.Cents
	}
	for e, err := range tx.ScanAs[entry](t.Context(), read, "local.entries", nil) {
		require.NoError(t, err)
		sums[e.Account] += e.Cents
	}
	require.Equal(t, map[int]int64{1: 100 - cents, 2: cents}, balances)
	require.Equal(t, map[int]int64{1: -cents, 2: cents}, sums)
}

func TestAReferenceIsPaidOnce(t *testing.T) {
	cluster := openBank(t)
	for _, want := range []string{"paid 70 cents for lunch", "lunch was paid before"} {
		result, err := run(t.Context(), cluster.Addrs(), lunch)
		require.NoError(t, err)
		require.Equal(t, want, result)
		requirePaid(t, cluster, 70)
	}
}

func TestARefusedTransferChangesNothing(t *testing.T) {
	cluster := openBank(t)
	for p, want := range map[transfer]error{
		{1, 2, 101, "too much"}: errFunds,
		{3, 2, 1, "no payer"}:   tx.ErrNotFound,
		{1, 3, 1, "no payee"}:   tx.ErrNotFound,
		{1, 2, -1, "backwards"}: errIncomplete,
	} {
		_, err := pay(t.Context(), cluster.Client(), p)
		require.ErrorIs(t, err, want, p.reference)
	}
	requirePaid(t, cluster, 0)
}

func TestAConflictAndALostAnswerPayOnce(t *testing.T) {
	cluster := openBank(t)
	cluster.FailNextCommit(txtest.Conflict)
	cluster.FailNextCommit(txtest.Unknown)
	receipt, err := pay(t.Context(), cluster.Client(), lunch)
	require.NoError(t, err)
	require.False(t, receipt.Duplicate)
	requirePaid(t, cluster, 70)
}

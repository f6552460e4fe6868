package tx_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-tx/lockstep/tx"
	"github.com/lockstep-tx/lockstep/tx/txtest"
)

var errRefused = errors.New("refused")

// run counts the calls of fn, and tells it which one it is.
func (b bank) run(ctx context.Context, fn func(w *tx.Tx, call int) error, options ...tx.Option) (receipt tx.Receipt, calls int, err error) {
	receipt, err = tx.Run(ctx, b.Client(), func(_ context.Context, w *tx.Tx) error {
		calls++
		return fn(w, calls)
	}, options...)
	return receipt, calls, err
}

func TestRunCallsAgainOnlyAfterAConflict(t *testing.T) {
	b := newBank(t)
	for name, c := range map[string]struct {
		faults []txtest.Fault
		calls  int
		want   error
		gain   int64
	}{
		"no fault":           {nil, 1, nil, 10},
		"two conflicts":      {[]txtest.Fault{txtest.Conflict, txtest.Conflict}, 3, nil, 10},
		"too many conflicts": {[]txtest.Fault{txtest.Conflict, txtest.Conflict, txtest.Conflict}, 3, tx.ErrConflict, 0},
		"unknown, committed": {[]txtest.Fault{txtest.Unknown}, 1, nil, 10},
		"unknown, aborted":   {[]txtest.Fault{txtest.UnknownAborted}, 1, tx.ErrAborted, 0},
	} {
		before := b.balance()
		for _, fault := range c.faults {
			b.FailNextCommit(fault)
		}
		_, calls, err := b.run(t.Context(), func(w *tx.Tx, _ int) error { deposit(w); return nil }, tx.WithMaxTries(3))
		require.ErrorIs(t, err, c.want, name)
		require.Equal(t, c.calls, calls, name)
		require.Equal(t, before+c.gain, b.balance(), name)
	}
}

func TestRunLosesNoUpdate(t *testing.T) {
	const clients = 16
	b := newBank(t)
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			_, err := tx.Run(t.Context(), b.Client(), func(ctx context.Context, w *tx.Tx) error {
				var a Account
				err := w.Get(ctx, accounts, id(1), &a)
				a.Balance++
				w.Put(accounts, a)
				return err
			})
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 100+clients, b.balance())
}

func TestRunReturnsTheFunctionsErrorAndWritesNothing(t *testing.T) {
	b := newBank(t)
	// The conflict of some other transaction is no reason to call this one again.
	for _, failure := range []error{errRefused, tx.ErrConflict} {
		_, calls, err := b.run(t.Context(), func(w *tx.Tx, _ int) error { deposit(w); return failure }, tx.WithKey("k"))
		require.Same(t, failure, err)
		require.Equal(t, 1, calls)
	}
	require.EqualValues(t, 100, b.balance())
	require.False(t, b.write(deposit, tx.WithKey("k")).Duplicate)
}

func TestRunDisbelievesAnErrorDrawnFromReadsOfTwoMoments(t *testing.T) {
	b := newBank(t)
	_, calls, err := b.run(t.Context(), func(r *tx.Tx, call int) error {
		first := get[Account](t, r, accounts, id(1))
		if call == 1 {
			b.write(deposit)
		}
		if get[Account](t, r, accounts, id(1)) != first {
			return errRefused
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, 2, calls)
}

func TestRunReportsADuplicateWhoseFunctionFailsOnItsOwnEffects(t *testing.T) {
	b := newBank(t)
	first := b.write(deposit, tx.WithKey("k"))
	receipt, _, err := b.run(t.Context(), func(*tx.Tx, int) error { return errRefused }, tx.WithKey("k"))
	require.NoError(t, err)
	require.Equal(t, tx.Receipt{ID: first.ID, Promoted: true, Duplicate: true}, receipt)
}

func TestRunEndsWithItsContext(t *testing.T) {
	b := newBank(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b.FailNextCommit(txtest.Conflict)
	_, calls, err := b.run(ctx, func(w *tx.Tx, call int) error {
		if deposit(w); call == 2 {
			cancel()
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 2, calls)
	require.EqualValues(t, 100, b.balance())
}

func TestRunStopsRetryingWhenItsContextEnds(t *testing.T) {
	b := newBank(t)
	before := b.balance()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, calls, err := b.run(ctx, func(w *tx.Tx, call int) error {
		if deposit(w); call == 3 {
			cancel()
		} else {
			b.FailNextCommit(txtest.Conflict)
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 3, calls)
	require.Equal(t, before, b.balance())
}

package eval

import (
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/problem"
)

// Presume takes the rows of a transaction for new without reading them, if it only inserts,
// and only where the vote is sure to refuse a key that exists. It reports whether it did.
func Presume(ops []Op) bool {
	if slices.ContainsFunc(ops, func(op Op) bool {
		t := op.Table
		return op.kind != insert || op.needsPlanning() || !t.SQL || t.Sharding != nil || t.Triggers || t.Entangled || t.Inexact()
	}) {
		return false
	}
	for i := range ops {
		ops[i].presumed = true
	}
	return true
}

// Disprove reads the rows that were presumed new, under their locks. If one exists, it
// returns the error that [Evaluate] would have given without the presumption.
func Disprove(ctx context.Context, read Reader, ops []Op) error {
	for i := range ops {
		ops[i].presumed = false
	}
	if _, err := evaluate(ctx, read, nil, ops, nil, nil); problem.Is(err, problem.Exists) {
		return err
	}
	return nil
}

package coordinator

import (
	"cmp"
	"time"

	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/problem"
)

// waryFor is how long a store's rows are looked for after an insert has found its key taken.
// A vote finds that out too, but at the cost of its whole group.
const waryFor = time.Second

func (t *transaction) wary() bool {
	for store := range t.tables {
		if taken := store.keyTaken.Load(); taken != nil && time.Since(*taken) < waryFor {
			return true
		}
	}
	return false
}

// noteTaken returns its argument.
func (t *transaction) noteTaken(failure error) error {
	if problem.Is(failure, problem.Exists) {
		for store := range t.tables {
			store.keyTaken.Store(new(time.Now()))
		}
	}
	return failure
}

// explainVote words a no as it would have been worded had the rows been looked for.
func (t *transaction) explainVote(failure error) error {
	if t.presumed == nil || !problem.OfRequest(failure) {
		return failure
	}
	return t.noteTaken(cmp.Or(eval.Disprove(t.leader.ctx, t.Read, t.presumed), failure))
}

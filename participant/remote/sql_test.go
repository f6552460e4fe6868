package remote_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/remote"
	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// listening passes on what it is asked.
type listening struct {
	failing
	description participant.Description
	chunks      chan []participant.Chunk
	spans       chan []participant.Span
	sweeps      chan participant.Sweep
}

func (l listening) Describe(context.Context) (participant.Description, error) {
	return l.description, nil
}

func (l listening) Prepare(ctx context.Context, chunks []participant.Chunk) []error {
	l.chunks <- chunks
	return l.failing.Prepare(ctx, chunks)
}

func (l listening) Read(ctx context.Context, spans []participant.Span) []participant.Page {
	l.spans <- spans
	return l.failing.Read(ctx, spans)
}

func (l listening) Discard(_ context.Context, sweep participant.Sweep) error {
	l.sweeps <- sweep
	return nil
}

func TestWhatSQLStoresNeedSurvives(t *testing.T) {
	refusal := &participant.Refusal{Reason: "no", Violations: []participant.Violation{{Write: 1, Column: "at", Reason: "taken", Duplicate: true}}}
	keyless := schema.Table{
		Name: "log", SQL: true,
		Columns: []schema.Column{
			{Name: "at", Type: schema.Type{Kind: schema.Microstamp}, Required: true, Default: true},
			{Name: "body", Type: schema.Type{Kind: schema.JSON}, Generated: true, Equality: schema.Opaque},
		},
		Constraints: schema.Constraints{
			Unique: [][]string{{"at"}}, Entangled: true, Triggers: true,
			References: []schema.Reference{{Columns: []string{"at"}, Parent: "unseen", ParentColumns: []string{"at"}, Cascades: true}},
		},
	}
	behind := listening{
		failing{refusal}, participant.Description{ID: "sql", Tables: []schema.Table{keyless}},
		make(chan []participant.Chunk, 1), make(chan []participant.Span, 1), make(chan participant.Sweep, 1),
	}
	addr, _ := serve(t, remote.Handler(behind))
	store := open(t, addr)

	description, err := store.Describe(t.Context())
	require.NoError(t, err)
	require.Equal(t, behind.description, description)

	chunks := []participant.Chunk{{Index: 1, More: true, Writes: []participant.Write{{Table: "log"}, {Table: "log", Live: true, New: true}}}}
	require.Equal(t, []error{refusal}, store.Prepare(t.Context(), chunks))
	require.Equal(t, chunks, <-behind.chunks)

	spans := []participant.Span{{Table: "log", Filters: []participant.Filter{{Column: "at", Upper: &participant.Bound{Value: value.Int64(1), Inclusive: true}}}}}
	store.Read(t.Context(), spans)
	require.Equal(t, spans, <-behind.spans)

	sweep := participant.Sweep{Cluster: 1, Epoch: 3, Floor: 5, Keep: []uint64{4}, Since: 2, Aborted: []uint64{7, 9}}
	require.NoError(t, store.Discard(t.Context(), sweep))
	require.Equal(t, sweep, <-behind.sweeps)
}

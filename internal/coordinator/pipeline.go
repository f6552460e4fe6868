package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/txid"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// transaction is a commit request on its way through the pipeline.
type transaction struct {
	*scope
	id     txid.ID
	effect eval.Effect
	// chunks holds each store's writes, cut up.
	chunks map[string][][]participant.Write
}

// evaluate runs the pipeline: bind, route, lock, plan, check and reduce. Whether
// or not it fails, what it has taken is held until release.
func (t *transaction) evaluate(ctx context.Context, request *pb.CommitRequest) error {
	err := t.withCurrentTables(ctx, func(resolve eval.Resolver) error {
		ops, err := eval.Bind(resolve, request.GetWrites())
		if err != nil {
			return err
		}
		checks, err := eval.BindChecks(resolve, request.GetChecks())
		if err != nil {
			return err
		}
		t.effect, err = eval.Evaluate(ctx, t, ops, checks)
		return err
	})
	if err != nil {
		return err
	}
	if written := time.UnixMicro(t.effect.WriteTime); t.effect.WriteTime > t.leader.config.Log.Timestamp() &&
		written.After(t.leader.config.Now().Add(limits.WriteTimeLead)) {
		return problem.New(problem.Invalid,
			"table %s holds a value stamped %s, which would outlast this write: mend the clock or the USING TIMESTAMP of whatever wrote it",
			t.effect.Latest.FullName, written.UTC().Format(time.RFC3339))
	}
	return nil
}

// context cuts the writes into chunks, and returns what the log needs to know of them.
func (t *transaction) context() txlog.Context {
	c := txlog.Context{ID: t.id, Locks: t.locks.Locks(), Catalog: t.stores.version, Started: t.leader.config.Now()}
	t.chunks = make(map[string][][]participant.Write, len(t.effect.Writes))
	for _, store := range slices.Sorted(maps.Keys(t.effect.Writes)) {
		t.chunks[store] = cut(t.effect.Writes[store])
		c.Branches = append(c.Branches, txlog.Branch{Store: store, Chunks: len(t.chunks[store])})
	}
	return c
}

func cut(writes []participant.Write) (chunks [][]participant.Write) {
	for len(writes) > 0 {
		n := 0
		for size := 0; n < len(writes) && n < limits.ChunkWrites && size < limits.ChunkBytes; n++ {
			size += writes[n].Size()
		}
		chunks, writes = append(chunks, writes[:n:n]), writes[n:]
	}
	return chunks
}

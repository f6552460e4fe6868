package coordinator

import (
	"context"
	"maps"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/cqltext"
	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// rehearsal is a scope that notes its reads.
type rehearsal struct {
	*scope
	reads []eval.Read
	// counters holds the rows of counters read, of which a write gives only the new value.
	counters map[rowID]participant.Row
}

type rowID struct {
	table *catalog.Table
	key   string
}

func idOf(t *catalog.Table, key []value.Value) rowID { return rowID{t, string(t.AppendID(nil, key))} }

// Lock starts each try.
func (r *rehearsal) Lock(ctx context.Context, locks []lock.Lock) (*lock.Request, error) {
	r.reads, r.counters = nil, map[rowID]participant.Row{}
	return r.scope.Lock(ctx, locks)
}

func (r *rehearsal) Read(ctx context.Context, reads []eval.Read) ([]participant.Page, error) {
	pages, err := r.scope.Read(ctx, reads)
	for i, page := range pages {
		if reads[i].Span.After == nil {
			r.reads = append(r.reads, reads[i])
		}
		if t := reads[i].Table; t.HasCounters() && len(page.Rows) > 0 {
			r.counters[idOf(t, reads[i].Span.Key)] = page.Rows[0]
		}
	}
	return pages, err
}

// Plan evaluates a transaction as a commit would, and reports what that read and would write.
func (l *Leader) Plan(ctx context.Context, request *pb.PlanRequest) (*pb.PlanResponse, error) {
	w, err := l.admit(request)
	if err != nil {
		return nil, err
	}
	defer l.load.free(w)

	r := &rehearsal{scope: l.newScope(w, "a plan")}
	var response *pb.PlanResponse
	err = r.withCurrentTables(ctx, func(resolve eval.Resolver) error {
		ops, err := eval.Bind(resolve, request.GetWrites())
		if err != nil {
			return err
		}
		effect, err := eval.Evaluate(ctx, r, ops, nil)
		if err == nil {
			response, err = r.report(ctx, effect, request.GetCql())
		}
		return err
	})
	r.release()
	if err := l.epoch.Confirm(); err != nil {
		return nil, err
	}
	return response, err
}

func (r *rehearsal) report(ctx context.Context, effect eval.Effect, cql bool) (*pb.PlanResponse, error) {
	response, tables, size := &pb.PlanResponse{}, map[string]*pb.PlanResponse_Table{}, 0
	counts := func(t *catalog.Table) *pb.PlanResponse_Table {
		if tables[t.FullName] == nil {
			tables[t.FullName] = &pb.PlanResponse_Table{Name: t.FullName}
		}
		return tables[t.FullName]
	}
	say := func(statements ...string) {
		for _, statement := range statements {
			response.Statements, size = append(response.Statements, statement), size+len(statement)
		}
	}
	for _, read := range r.reads {
		if c := counts(read.Table); int(c.GetLookups()) < effect.Supplied[read.Table] {
			c.Lookups++
		} else {
			c.OtherReads++
		}
		if cql {
			say(cqltext.Select(&read.Table.Table, read.Span.Key))
		}
	}
	for _, store := range slices.Sorted(maps.Keys(effect.Writes)) {
		for _, w := range effect.Writes[store] {
			target, err := r.resolve(ctx, store+"."+w.Table)
			if err != nil {
				return nil, err
			}
			t := target.Table
			if countWrite(counts(t), w); cql {
				say(cqltext.Write(&t.Table, w, r.counters[idOf(t, w.Key)])...)
			}
			if size > limits.RequestBytes/2 {
				return nil, problem.New(problem.Invalid, "the statements have more than %d bytes: leave out --cql", limits.RequestBytes/2)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		response.Tables = append(response.Tables, tables[name])
	}
	return response, nil
}

func countWrite(counts *pb.PlanResponse_Table, w participant.Write) {
	if w.Clear {
		counts.Deletes++
	}
	if w.Live {
		counts.Inserts++
	} else if len(w.Cells) > 0 {
		counts.Updates++
	}
}

package coordinator

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep-tx/lockstep/internal/history"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/txid"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

func (l *Leader) recordHistory() {
	m := l.config.Metrics
	l.history.Record(l.ctx, history.Meters{Committed: m.outcomes[resultCommitted], Aborted: m.outcomes[resultAborted], Seconds: m.commits})
}

// Activity reports what is going on. It costs one log entry, and asks no store.
func (l *Leader) Activity() (*pb.ActivityResponse, error) {
	if err := l.epoch.Confirm(); err != nil {
		return nil, err
	}
	unfinished := l.config.Log.Unfinished()
	activity := &pb.ActivityResponse{
		Epoch: l.epoch.Number(), Now: timestamppb.New(l.config.Now()), Samples: l.history.Samples(),
		Unfinished: uint32(len(unfinished)), BlockedByStore: map[string]uint32{},
	}

	var stuck, moving []*pb.Transaction
	open := map[txid.ID]bool{}
	for _, c := range unfinished {
		open[c.ID] = true
		t := l.report(c)
		if t.GetState() != string(blocked) {
			moving = append(moving, t)
			continue
		}
		stuck = append(stuck, t)
		for _, b := range t.GetBranches() {
			if b.GetState() == string(blocked) {
				activity.BlockedByStore[b.GetStore()]++
			}
		}
	}
	activity.Blocked, activity.Transactions = uint32(len(stuck)), firstOf(limits.ConsoleTransactions, stuck, moving)

	entries, skipped := l.ledger(func(i *txlog.Import, later int) bool { return later < limits.ConsoleImports || open[i.ID] })
	var going, ended []*ledgerEntry
	for _, entry := range slices.Backward(entries) {
		if entry.GetState() == "finished" || entry.GetState() == "aborted" {
			ended = append(ended, entry)
		} else {
			going = append(going, entry)
		}
	}
	activity.Imports, activity.LatestImports = uint32(len(entries)+skipped), firstOf(limits.ConsoleImports, going, ended)

	stores := l.stores.Load()
	for _, name := range stores.names() {
		if m := stores.models[name]; m != nil {
			backfill, err := m.reportBackfill()
			if err != nil {
				return nil, err
			}
			activity.Models = append(activity.Models, &pb.ActivityResponse_Model{Store: name, Revision: fmt.Sprint(stores.version), Backfill: backfill})
		}
	}
	return activity, nil
}

func firstOf[T any](most int, lists ...[]T) []T {
	all := slices.Concat(lists...)
	return all[:min(most, len(all))]
}

// AppliedModel returns a store's model, bound to the tables as they were when it was applied.
func (l *Leader) AppliedModel(store string) (*model.Model, error) {
	m := l.stores.Load().models[store]
	if m == nil {
		return nil, problem.New(problem.NotFound, "there is no model for a store %q: `lockstep model apply` adds one", store)
	}
	return asApplied(m.spec, m.logged)
}

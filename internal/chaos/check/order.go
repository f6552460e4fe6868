package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/lockstep-tx/lockstep/internal/chaos/history"
)

// lastWriters is how many writers a violation names beside the transaction that fits nowhere.
const lastWriters = 4

// effective returns the transactions that say something about the rows, and after
// them the direct read of the stores.
func effective(group *history.Group, stored Tables) (transactions []*history.Tx) {
	last := &history.Tx{Answers: []history.Outcome{history.Committed}}
	for _, t := range group.Transactions {
		if t.Outcome() != history.Aborted {
			transactions = append(transactions, t)
		}
		last.Call = max(last.Call, t.Return+1)
	}
	last.Return = last.Call
	byName := func(a, b history.Place) int { return cmp.Compare(a.String(), b.String()) }
	for _, place := range slices.SortedFunc(maps.Keys(stored), byName) {
		if place.Table != history.Witnesses && !slices.Contains(history.Derived(), place.Table) {
			last.Ops = append(last.Ops, history.Op{Kind: history.Scan, Place: place, Saw: stored[place]})
		}
	}
	return append(transactions, last)
}

// order searches for a serial order that respects real time. If there is none,
// it returns the transactions involved.
func (m model) order(transactions []*history.Tx, budget int) (involved []*history.Tx, timedOut bool) {
	operations := make([]porcupine.Operation, len(transactions))
	for i, t := range transactions {
		operations[i] = porcupine.Operation{Input: t, Call: int64(t.Call), Return: int64(t.Return)}
	}
	result, info := porcupine.CheckOperationsVerbose(porcupine.Model{
		Init: func() any { return Tables{} },
		Step: func(state, input, _ any) (bool, any) {
			if budget < 0 {
				return false, state
			}
			after, possible := m.run(state.(Tables), input.(*history.Tx))
			if possible {
				budget--
			}
			return possible, after
		},
		Equal: func(a, b any) bool { return a.(Tables).equal(b.(Tables)) },
		Hash:  func(state any) uint64 { return state.(Tables).hash() },
	}, operations, 0)
	if result == porcupine.Ok || budget < 0 {
		return nil, result != porcupine.Ok
	}
	var longest []int
	for _, partial := range info.PartialLinearizations()[0] {
		if len(partial) > len(longest) {
			longest = partial
		}
	}
	return blame(transactions, longest), false
}

// blame returns the first transaction to end that the longest order leaves out,
// and the last in that order to write to its tables.
func blame(transactions []*history.Tx, order []int) []*history.Tx {
	var stuck *history.Tx
	for i, t := range transactions {
		if !slices.Contains(order, i) && (stuck == nil || t.Return < stuck.Return) {
			stuck = t
		}
	}
	affectsStuck := func(write history.Op) bool {
		return !write.IsRead() && slices.ContainsFunc(stuck.Ops, func(op history.Op) bool {
			return op.Place == write.Place && (op.Kind == history.Scan || op.Key == write.Key)
		})
	}
	involved := []*history.Tx{stuck}
	for _, i := range slices.Backward(order) {
		if t := transactions[i]; len(involved) <= lastWriters && t.Outcome() == history.Committed && slices.ContainsFunc(t.Ops, affectsStuck) {
			involved = append(involved, t)
		}
	}
	return involved
}

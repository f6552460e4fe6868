package eval

import (
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/problem"
)

// Nothing here knows which rows a cascade takes, only which tables. So where a transaction
// also writes to those, the order of its own operations has to settle who comes first.

// yieldToCascades puts steps into that order, if they need it. A row that is given another
// parent still goes before all deletes, which would otherwise take it from under the old one.
func yieldToCascades(steps []step) (needed bool) {
	deleted, reached := map[*catalog.Table]bool{}, map[*catalog.Table]bool{}
	for i := range steps {
		if t := steps[i].table; steps[i].Clear && !deleted[t] {
			deleted[t] = true
			for _, child := range t.Cascade() {
				reached[child] = true
			}
		}
	}
	if !slices.ContainsFunc(steps, func(s step) bool { return !s.Clear && reached[s.table] }) {
		return false
	}
	for i := range steps {
		if steps[i].turn = steps[i].number; steps[i].repoints() {
			steps[i].turn = 0
		}
	}
	sortByTurn(steps)
	return true
}

func (s *step) repoints() bool {
	return !s.Clear && s.old != nil && slices.ContainsFunc(s.table.Parents, func(l *catalog.Link) bool {
		return l.Key != nil && !unchanged(s.before(l.Columns, l.Key), s.after(l.Columns, l.Key))
	})
}

// checkCascades refuses an order in which a delete has had to pass the change of a row that it may take.
func checkCascades(steps []step) error {
	latest := map[*catalog.Table]*step{}
	for i := range steps {
		switch s := &steps[i]; {
		case s.Clear:
			for _, child := range s.table.Cascade() {
				if latest[child] == nil || latest[child].number < s.number {
					latest[child] = s
				}
			}
		case !s.New && latest[s.table] != nil && latest[s.table].number > s.number:
			d := latest[s.table]
			return problem.Blame(invalid(s.table, "an earlier write needs the row %s of %s to go first, and its cascade could take the row %s: write that one first",
				d.table.SpellKey(d.Key), d.table.FullName, s.table.SpellKey(s.Key)), s.number)
		}
	}
	return nil
}

package verify

import (
	"cmp"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/model"
)

// standing is how far a witness is believed. The lowest comes first.
type standing int

const (
	completeSource standing = iota
	partialSource
	completeCopy
	completeHelper
	partialCopy
	// leftover is what an earlier model may have left in a helper that is being filled.
	leftover
)

func standingOf(w *model.Witness) standing {
	switch t := w.Table; {
	case t.Unfilled:
		return leftover
	case t.Source && w.Complete:
		return completeSource
	case t.Source:
		return partialSource
	case w.Complete && t.Helper:
		return completeHelper
	case w.Complete:
		return completeCopy
	default:
		return partialCopy
	}
}

// ranked returns the witnesses of a fact by their standing. Of equals, the planner's comes first.
func ranked(f model.Fact) []*model.Witness {
	witnesses := f.Witnesses()
	order := func(w *model.Witness) standing {
		if w.Table == f.Concept.Home.View.Table {
			return 2 * standingOf(w)
		}
		return 2*standingOf(w) + 1
	}
	slices.SortStableFunc(witnesses, func(a, b *model.Witness) int { return cmp.Compare(order(a), order(b)) })
	return witnesses
}

// authorities returns the witnesses from which a fact is read. Each speaks where those before
// it have no row.
func authorities(f model.Fact) []*model.Witness {
	witnesses := ranked(f)
	complete := slices.IndexFunc(witnesses, func(w *model.Witness) bool { return w.Complete })
	switch {
	case complete < 0:
		return witnesses
	case f.Attribute == model.Existence:
		// A source that only refers to an entity is no reason to make one up.
		return slices.DeleteFunc(witnesses[:complete+1], func(w *model.Witness) bool {
			return !w.Complete && f.Concept.IsEntity() && slices.Contains(w.Columns, -1)
		})
	case slices.Equal(witnesses[:1], authorities(model.Fact{Concept: f.Concept, Attribute: model.Existence})):
		return witnesses[:1]
	default:
		// A table that has lost a row must not take the values of the other copies with it.
		return slices.DeleteFunc(witnesses, func(w *model.Witness) bool { return standingOf(w) > completeHelper })
	}
}

// disputes reports whether nobody can say who is right, if a table differs in a fact from its authority.
func disputes(t *model.Table, f model.Fact) bool {
	witnesses := ranked(f)
	at := slices.IndexFunc(witnesses, func(w *model.Witness) bool { return w.Table == t })
	if at <= 0 || t.Helper {
		return false
	}
	switch own := standingOf(witnesses[at]); standingOf(witnesses[0]) {
	case completeSource:
		return own == completeSource
	case partialSource:
		// It says nothing of those for which it has no row.
		return own == completeCopy && witnesses[at-1].Complete
	default:
		return standingOf(witnesses[0]) == completeCopy
	}
}

// overruled reports whether a source table has to give way in a fact: it does not hold it, or
// another source has all of it.
func overruled(t *model.Table, f model.Fact) bool {
	witnesses := ranked(f)
	return !slices.ContainsFunc(witnesses, func(w *model.Witness) bool { return w.Table == t }) ||
		witnesses[0].Table != t && standingOf(witnesses[0]) == completeSource
}

// source says how a concept is read back from the tables.
type source struct {
	*model.Concept
	witnesses []*model.Witness
	// attributes holds those that are needed, after [model.Existence]. For each of them, ranks
	// holds that of each witness, or unheard. Witnesses of one rank should agree.
	attributes []int
	ranks      [][]int
}

const unheard = 1 << 30

func newSource(c *model.Concept, attributes []int) *source {
	s := &source{Concept: c, attributes: attributes}
	heard := make([][]*model.Witness, len(attributes))
	for i, a := range attributes {
		heard[i] = authorities(model.Fact{Concept: c, Attribute: a})
		for _, w := range heard[i] {
			if !slices.Contains(s.witnesses, w) {
				s.witnesses = append(s.witnesses, w)
			}
		}
	}
	for _, witnesses := range heard {
		ranks := slices.Repeat([]int{unheard}, len(s.witnesses))
		for place, w := range witnesses {
			if !w.Complete {
				place = slices.IndexFunc(witnesses, func(other *model.Witness) bool { return standingOf(other) == standingOf(w) })
			}
			ranks[slices.Index(s.witnesses, w)] = place
		}
		s.ranks = append(s.ranks, ranks)
	}
	return s
}

func existence(c *model.Concept) []*model.Witness {
	return authorities(model.Fact{Concept: c, Attribute: model.Existence})
}

// goesWith reports whether the links of a relationship are taken to be gone if one end is. That
// needs a source for the end, and none that shows the link or an entity in the same row.
func goesWith(r *model.Concept, end int) bool {
	ends := existence(r.Ends[end].Entity)
	others := existence(r.Ends[1-end].Entity)
	return len(ends) > 0 && standingOf(ends[0]) == completeSource && !slices.ContainsFunc(existence(r), func(w *model.Witness) bool {
		return w.Table.Source || slices.ContainsFunc(others, func(other *model.Witness) bool { return other.Table == w.Table })
	})
}

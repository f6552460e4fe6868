package model

import "slices"

// Grain is what one row of a view stands for, and so what deleting it takes away: an
// element, a link or an entity. If it is none of them, that cannot be told.
type Grain struct {
	// Single says that a row has one match, apart from the links that only feed aggregates.
	Single bool
	// Subject is the slot of the entity that is in a match for as long as it exists, or -1.
	Subject int
	// Element says that it is that of the view's only each.
	Element bool
	// Link is the only join that can lose its link and no other row.
	Link *Join
}

// Needs reports whether every row has a link of a join.
func (v *View) Needs(j *Join) bool {
	return !j.Optional || slices.ContainsFunc(v.Key, func(c *Column) bool { return v.under(c.Slot, j) })
}

// StartsAlone reports whether the entity in the first slot has a match without any link.
func (v *View) StartsAlone() bool { return len(v.Joins) == 0 || v.Joins[0].Optional }

// bindsTo reports whether the to of a relationship has exactly one link.
func (c *Concept) bindsTo() bool { return c.Required && c.Ends[To].Single }

func (v *View) findGrain() {
	g := &v.Grain
	g.Single, g.Subject = !v.Table.HasCounters() && v.fixedBy(v.Key).loose() == "", -1
	if !g.Single {
		return
	}
	needed := slices.DeleteFunc(slices.Clone(v.Joins), func(j *Join) bool { return !v.Needs(j) })
	fixesAll := func(slots []int) bool {
		reached := v.closure(slots, func(j *Join, end int) bool { return v.Needs(j) && j.Relationship.Ends[end].Single })
		return !slices.ContainsFunc(needed, func(j *Join) bool { return !reached[j.Slot] })
	}
	for slot, s := range v.Slots {
		reached := v.closure([]int{slot}, func(j *Join, end int) bool { return v.Needs(j) && end == To })
		if s.Concept.IsEntity() && !slices.ContainsFunc(needed, func(j *Join) bool { return !j.Relationship.bindsTo() || !reached[j.Ends[To]] }) {
			g.Subject = slot
			break
		}
	}
	switch links := slices.DeleteFunc(slices.Clone(needed), func(j *Join) bool { return j.Relationship.bindsTo() || !fixesAll(j.Ends[:]) }); {
	case len(v.Each) == 1 && v.JoinOf(v.Each[0].Slot) != nil:
		g.Element = fixesAll(v.JoinOf(v.Each[0].Slot).Ends[:])
	case len(v.Each) == 1:
		g.Element = fixesAll([]int{v.Each[0].Slot})
	case len(v.Each) == 0 && len(links) == 1:
		g.Link = links[0]
	}
}

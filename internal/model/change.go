package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-tx/lockstep/internal/catalog"
)

// Gap is something that a model takes to be true of the tables, and that nobody has
// seen to. It does no harm while its witnesses are empty.
type Gap struct {
	What      string
	Witnesses []*catalog.Table
}

// Gaps returns those of a model that replaces old. If there was none, the user's
// tables are taken to be in step with it.
func (m *Model) Gaps(old *Model) (gaps []Gap) {
	unfilled := func(t *catalog.Table) bool {
		return slices.ContainsFunc(m.Helpers, func(h Helper) bool { return h.Table == t && (old == nil || h.missing) })
	}
	for _, t := range m.Tables {
		var concepts []*Concept
		for _, v := range t.Views {
			// The last of the slots that every match fills is a link, if it has any.
			concepts = append(concepts, v.Slots[slices.IndexFunc(append(slices.Clip(v.Slots), Slot{Via: &Join{}}), func(s Slot) bool { return s.Via != nil })-1].Concept)
		}
		switch {
		case unfilled(t.Table):
			gaps = append(gaps, Gap{"the helper table " + t.Name + " would have to be filled", slices.Concat(m.holders(concepts), old.holders(concepts), []*catalog.Table{t.Table})})
		case unfilled(t.Support):
			gaps = append(gaps, Gap{"the helper table " + t.Support.Name + " would have to be filled", []*catalog.Table{t.Table, t.Support}})
		case old != nil && !t.continues(old):
			gaps = append(gaps, Gap{"table " + t.Name + " is new or mapped anew, and would have to be filled", append(old.holders(concepts), t.Table)})
		}
	}
	for _, c := range m.Concepts {
		if old == nil || old.Concept(c.Name) == nil {
			if old != nil && c.Required {
				gaps = append(gaps, Gap{"relationship " + c.Name + " is new and required", old.holders([]*Concept{c.Ends[To].Entity})})
			}
		} else if before := old.Concept(c.Name); !strings.EqualFold(c.rules(), before.rules()) || c.retypes(before) {
			holders := []*Concept{c}
			if c.Required && !before.Required {
				holders = append(holders, c.Ends[To].Entity)
			}
			gaps = append(gaps, Gap{"the key, the types or the rules of " + c.Name + " have changed", old.holders(holders)})
		}
	}
	return gaps
}

// holders returns the tables that may show an instance of some concepts, which go by
// their names.
func (m *Model) holders(concepts []*Concept) (tables []*catalog.Table) {
	for i := 0; m != nil && i < len(concepts); i++ {
		if c := m.Concept(concepts[i].Name); c != nil {
			for _, use := range c.Uses {
				if t := use.View.Table; !t.HasCounters() {
					tables = append(tables, t.Table)
				}
			}
		}
	}
	return tables
}

// rules spells what all stored instances of a concept must obey.
func (c *Concept) rules() string {
	if !c.IsEntity() {
		return fmt.Sprint(c.Ends[From].Entity.Name, " ", c.Ends[To].Entity.Name, " ", c.Cardinality(), " ", c.Required)
	}
	var rules []string
	for _, a := range c.Attributes[c.KeyLen:] {
		if a.Required {
			rules = append(rules, a.Name)
		}
	}
	for _, u := range c.Unique {
		rules = append(rules, fmt.Sprint(slices.Sorted(slices.Values(c.Names(u.Attributes)))))
	}
	slices.Sort(rules)
	return fmt.Sprint(c.Names(upTo(c.KeyLen)), rules)
}

// retypes reports whether an attribute has another type than it had.
func (c *Concept) retypes(before *Concept) bool {
	return slices.ContainsFunc(c.Attributes, func(a Attribute) bool {
		i := before.attribute(a.Name)
		return i >= 0 && (a.JSON != before.Attributes[i].JSON || !sameType(a.Type, before.Attributes[i].Type))
	})
}

// continues reports whether the table is right for this model if it was for old.
func (t *Table) continues(old *Model) bool {
	i := slices.IndexFunc(old.Tables, func(other *Table) bool { return other.Name == t.Name })
	support := func(t *Table) string {
		if t.Support == nil {
			return ""
		}
		return t.Support.Name
	}
	return i >= 0 && support(t) == support(old.Tables[i]) && slices.EqualFunc(t.Views, old.Tables[i].Views, func(v, before *View) bool {
		// A column that one view gives up keeps that view's values among those of the others.
		abandons := slices.ContainsFunc(before.Values, func(b *Column) bool {
			column := t.Index(before.Table.ColumnNames[b.Index])
			return column >= 0 && !slices.Contains(t.Unmapped, column) && !slices.ContainsFunc(v.Values, func(c *Column) bool { return c.Index == column })
		})
		return !abandons && strings.EqualFold(v.shape(), before.shape()) && !slices.ContainsFunc(v.columns(), func(c *Column) bool {
			return !v.isNull(c, old) && !slices.ContainsFunc(before.columns(), func(b *Column) bool {
				sameText := b.text == c.text || c.Slot >= 0 && strings.EqualFold(b.text, c.text)
				return sameText && before.Table.ColumnNames[b.Index] == t.ColumnNames[c.Index]
			})
		})
	})
}

// shape spells what decides which matches a view has.
func (v *View) shape() string {
	parts := []string{v.Slots[0].Concept.Name}
	for _, j := range v.Joins {
		parts = append(parts, fmt.Sprint(v.Slots[j.Ends[From]].Name, " ", j.Relationship.Name, " ", v.Slots[j.Ends[To]].Name, " ", j.Optional, j.Padded))
	}
	for _, source := range v.Each {
		parts = append(parts, v.spell(source))
	}
	return strings.Join(parts, ", ")
}

// isNull reports whether a column outside the key shows an attribute that old lacks.
func (v *View) isNull(c *Column, old *Model) bool {
	if c.Slot < 0 || c.Index < v.Table.KeyLen() || c.Aggregate != None {
		return false
	}
	concept := v.Slots[c.Slot].Concept
	before := old.Concept(concept.Name)
	return before != nil && before.attribute(concept.Attributes[c.Attribute].Name) < 0
}

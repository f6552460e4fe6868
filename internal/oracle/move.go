package oracle

import "slices"

// unspecified stands for a value that the specification does not fix. Any agrees with it.
const unspecified = "(unspecified)"

// identity returns the values of a match that tell its row from every other,
// before a move and after it. An end that follows from the others is not among
// them: a book whose link moves to another author is still that book.
func (v *view) identity() []string {
	kept := slices.Clone(v.ends)
	for _, end := range slices.Backward(v.ends) {
		others := slices.DeleteFunc(slices.Clone(kept), func(other string) bool { return other == end })
		if v.following(others)[end] {
			kept = others
		}
	}
	for _, each := range v.eaches {
		kept = append(kept, each.text)
	}
	return kept
}

func (v *view) following(ends []string) map[string]bool {
	known := map[string]bool{}
	for _, end := range ends {
		known[end] = true
	}
	for range v.joins {
		for _, j := range v.joins {
			if j.oneFrom && known[j.toEnd] && (!j.optional || j.newFrom || j.newTo) {
				known[j.fromEnd] = true
			}
			if j.oneTo && known[j.fromEnd] && j.optional && j.newTo {
				known[j.toEnd] = true
			}
		}
	}
	return known
}

// carry gives the rows after a run of operations their unmapped columns.
func (t *table) carry(before, after map[string]tableRow) {
	origins, survives := map[string]Row{}, map[string]bool{}
	for _, row := range before {
		origins[row.identity] = row.Row
	}
	for _, row := range after {
		survives[row.identity] = true
	}
	for _, name := range t.unmapped {
		if slices.Contains(t.static, name) {
			t.carryStatic(name, origins, after)
			continue
		}
		for id, row := range after {
			row.take(origins[row.identity], []string{name})
			if _, held := before[id].Row[name]; held && origins[row.identity] == nil && !survives[before[id].identity] {
				row.Row[name] = unspecified // a new match has taken over the key of one that is gone
			}
		}
	}
}

func (t *table) carryStatic(name string, origins map[string]Row, after map[string]tableRow) {
	own, arriving, occupied := Row{}, Row{}, map[string]bool{}
	for _, row := range origins {
		v, ok := row[name]
		own.set(row.id(t.partition), v, ok)
	}
	for _, row := range after {
		occupied[row.id(t.partition)] = true
	}
	for _, row := range after {
		origin, partition := origins[row.identity], row.id(t.partition)
		if v, ok := origin[name]; ok && !occupied[origin.id(t.partition)] {
			if rival, ok := arriving[partition]; ok && rival != v {
				v = unspecified // two partitions have emptied into one
			}
			arriving[partition] = v
		}
	}
	for _, row := range after {
		v, ok := own[row.id(t.partition)]
		if !ok {
			v, ok = arriving[row.id(t.partition)]
		}
		row.set(name, v, ok)
	}
}

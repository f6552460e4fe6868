package cql

import "slices"

// alterTable reads an ALTER TABLE, and keeps only the columns that it newly adds.
func (f *file) alterTable() Statement {
	optional := f.drop("IF", "EXISTS")
	n := f.qualifiedName("a table")
	_, exists := f.tables[n.text]
	switch {
	case f.sees("ALTER"), f.sees("DROP"), f.sees("RENAME"), f.sees("WITH"):
		return f.ignore("change to table "+n.text, "the only change that Lockstep makes to a table is to add columns")
	case !f.accept("ADD"):
		f.expected("ADD, ALTER, DROP, RENAME or WITH")
	case optional && !exists:
		return f.ignore("columns of table "+n.text, "the table does not exist")
	}
	checkFileName(n, "a table")
	t := f.table(n)
	t.Columns = slices.Clone(t.Columns)
	f.drop("IF", "NOT", "EXISTS")

	before := len(t.Columns)
	parenthesized := f.drop("(")
	f.insert("(")
	for more := true; more; more = f.drop(",") {
		mark := len(f.kept)
		if len(t.Columns) > before {
			f.kept = append(f.kept, token{text: ","})
		}
		f.tok.spaced = len(t.Columns) > before
		c := f.columnDefinition()
		if i := t.Index(c.Name); i >= 0 {
			checkSameColumn(&t, t.Columns[i], c)
			f.kept = f.kept[:mark]
			continue
		}
		checkFits(&t, c)
		t.Columns = append(t.Columns, c.Column)
	}
	if parenthesized && !f.drop(")") {
		f.expected(`"," or ")"`)
	}
	f.kept = append(f.kept, token{text: ")"})

	if len(t.Columns) > before {
		sortColumns(&t)
		t.Version = Version(t)
		f.tables[t.Name] = t
	}
	return Statement{Kind: Columns, Name: t.Name, Table: t, Exists: len(t.Columns) == before}
}

package cql

import (
	"strings"

	"github.com/lockstep-tx/lockstep/schema"
)

func (f *file) createIndex(custom bool) Statement {
	start := f.tok
	f.ifNotExists()
	var index string
	if !f.sees("ON") {
		n := f.unprefixedName("an index")
		checkFileName(n, "an index")
		index = n.text
	}
	f.expect("ON")
	t := f.table(f.qualifiedName("a table"))
	var targets []name
	if !custom || !f.accept("(", ")") {
		f.list(func() { targets = append(targets, f.indexTarget(&t)) })
	}
	if len(targets) > 1 && !custom {
		targets[1].fail("an index covers one column")
	}

	if f.accept("USING") {
		if f.tok.kind != quotedText {
			f.expected("the kind of index in single quotes, such as 'sai'")
		}
		f.next()
	} else if custom {
		start.fail("a custom index needs USING and its class")
	}
	if f.accept("WITH") {
		f.expect("OPTIONS", "=")
		f.optionMap()
	}

	if index == "" {
		index = defaultIndexName(t.Name, targets)
	}
	exists := f.indexes[index]
	f.indexes[index] = true
	return Statement{Kind: Index, Name: index, Exists: exists}
}

// indexTarget reads a column, or the part of a collection, that an index covers.
func (p *parser) indexTarget(t *schema.Table) name {
	var part string
	if p.sees("KEYS", "(") || p.sees("VALUES", "(") || p.sees("ENTRIES", "(") || p.sees("FULL", "(") {
		part = strings.ToUpper(p.next().text)
		p.next()
	}
	n := p.name("a column")
	if part != "" {
		p.expect(")")
	}

	i := column(t, n)
	typ := t.Columns[i].Type
	collection := typ.Kind == schema.List || typ.Kind == schema.Set || typ.Kind == schema.Map
	switch {
	case t.HasCounters():
		n.fail("table %s holds counters, so it cannot have an index", t.Name)
	case i == 0 && t.PartitionKey == 1:
		n.fail("column %s is the whole partition key, so it cannot have an index", n.text)
	case holdsDuration(typ):
		n.fail("column %s holds a duration, so it cannot have an index", n.text)
	case typ.Kind == schema.UserType && !typ.Frozen:
		n.fail("column %s is a user type that is not frozen, so it cannot have an index", n.text)
	case collection && typ.Frozen && part != "FULL":
		n.fail("column %s is frozen, so an index covers all of it: write FULL(%[1]s)", n.text)
	case part == "FULL" && typ.MultiCell(), part != "" && !collection,
		(part == "KEYS" || part == "ENTRIES") && typ.Kind != schema.Map:
		n.fail("%s does not apply to column %s, which is %s", part, n.text, typ)
	}
	return n
}

// defaultIndexName is the name that Cassandra gives to an index without one.
func defaultIndexName(table string, targets []name) string {
	if len(targets) != 1 {
		return table + "_idx"
	}
	return strings.Map(func(r rune) rune {
		if r > 'z' || !isWordByte(byte(r)) {
			return -1
		}
		return r
	}, table+"_"+targets[0].text+"_idx")
}

package cql

import (
	"slices"

	"github.com/lockstep-tx/lockstep/schema"
)

// reservedTypeNames may name a column, but not a type.
var reservedTypeNames = wordSet(`bitstring byte cast complex count distinct enum interval json macaddr
	maxwritetime ttl writetime`)

func (f *file) createType() Statement {
	f.ifNotExists()
	n := f.qualifiedName("a type")
	if quoted := f.kept[len(f.kept)-1].kind == quotedName; slices.Contains(simpleTypes, n.text) || reservedTypeNames[n.text] && !quoted {
		n.fail("CQL keeps the name %s for itself: choose another for this type", n.text)
	}
	t := schema.Type{Kind: schema.UserType, Name: n.text}
	var fields []name
	f.definitions(func() {
		field := f.name("a field")
		if slices.Contains(t.Fields, field.text) {
			field.fail("type %s has two fields named %s", t.Name, field.text)
		}
		start := f.tok
		elem := f.dataType()
		switch {
		case elem.Kind == schema.Counter:
			start.fail("a user type cannot hold counters")
		case elem.Kind == schema.UserType && !elem.Frozen:
			start.fail("a user type inside another must be frozen: write frozen<%s>", elem)
		case len(fields) == maxTypeParts:
			n.fail("this type has more than %d parts", maxTypeParts)
		}
		fields, t.Fields, t.Elems = append(fields, field), append(t.Fields, field.text), append(t.Elems, elem)
	})
	checkSize(n.position, t)

	existing, exists := f.types[t.Name]
	if exists {
		checkSameFields(existing, t, fields)
		t = existing
	}
	f.types[t.Name] = t
	return Statement{Kind: Type, Name: t.Name, Type: t, Exists: exists}
}

func checkSameFields(existing, t schema.Type, fields []name) {
	for i, field := range fields {
		j := slices.Index(existing.Fields, field.text)
		if j < 0 {
			field.fail("type %s already exists, without the field %s", t.Name, field.text)
		}
		if !existing.Elems[j].Equal(t.Elems[i]) {
			field.fail("type %s already exists, and its field %s is %s, not %s", t.Name, field.text, existing.Elems[j], t.Elems[i])
		}
	}
}

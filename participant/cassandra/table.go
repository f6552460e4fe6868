package cassandra

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep-tx/lockstep/schema"
)

// table is one of the user's tables, with what it takes to read and write it.
type table struct {
	schema.Table
	// qualified and quoted spell the table and its columns in CQL.
	qualified string
	quoted    []string
	// rows selects every column, and statics the static ones.
	rows, statics selection

	indexes []index
	views   []schema.Table
	// dropped says when a column of each name was last dropped.
	dropped map[string]time.Time
	// masked names a masked column if there is one, and unmasked says when the user
	// was last known to see through masks.
	masked   string
	unmasked atomic.Pointer[time.Time]
}

// selection is what a SELECT returns: some columns, and then their write times.
type selection struct {
	text       string
	columns    []int
	writeTimes int
}

func (s *Store) newTable(definition schema.Table, rows *schemaRows) *table {
	t := &table{
		Table: definition, qualified: s.qualified(definition.Name),
		dropped: rows.dropped[definition.Name], masked: rows.masked[definition.Name],
	}
	var all, static []int
	for i, c := range t.Columns {
		t.quoted, all = append(t.quoted, quote(c.Name)), append(all, i)
		if c.Static {
			static = append(static, i)
		}
	}
	t.rows, t.statics = t.selection(all, s.settings.release), t.selection(static, s.settings.release)
	return t
}

func (t *table) selection(columns []int, release int) selection {
	var values, times []string
	for _, i := range columns {
		values = append(values, t.selector(i))
		switch typ := t.Columns[i].Type; {
		case i < t.KeyLen(), typ.Kind == schema.Counter:
		case release >= 5 && typ.MultiCell():
			times = append(times, "MAXWRITETIME("+t.quoted[i]+")")
		case release >= 5 || len(typ.Elems) == 0:
			times = append(times, "WRITETIME("+t.quoted[i]+")")
		}
	}
	return selection{text: strings.Join(append(values, times...), ", "), columns: columns, writeTimes: len(times)}
}

// selector selects column i. A tuple passes for a blob, since the driver would
// take it apart, and a null one would then look like one of nulls.
func (t *table) selector(i int) string {
	if t.Columns[i].Type.Kind == schema.Tuple {
		return "(blob) " + t.quoted[i]
	}
	return t.quoted[i]
}

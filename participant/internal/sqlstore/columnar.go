package sqlstore

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/lockstep-tx/lockstep/schema/value"
)

// A columnar statement takes each column of its rows as one array, so its text is the same
// for any group, and PostgreSQL plans it once. That halves what a group costs the server.

// The types of an array's elements, by their oids.
const (
	byteaOID = 17
	textOID  = 25
)

// bindArray adds an array of n elements to the arguments, in PostgreSQL's binary form,
// and returns its marker. Nil is null.
func (s *Statement) bindArray(oid uint32, n int, element func(i int) []byte) string {
	const dimensions, flags, firstIndex = 1, 1, 1 // the flag allows nulls
	const wordBytes = 4
	var array []byte
	for _, word := range [...]uint32{dimensions, flags, oid, uint32(n), firstIndex} {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	for i := range n {
		bytes, length := element(i), ^uint32(0)
		if bytes != nil {
			length = uint32(len(bytes))
		}
		if i == 0 { // the others are likely to be about as long
			array = slices.Grow(array, min(n*(2*wordBytes+len(bytes)), insertBytes))
		}
		array = append(binary.BigEndian.AppendUint32(array, length), bytes...)
	}
	s.Args, s.Frequent = append(s.Args, array), true
	return "$" + strconv.Itoa(len(s.Args))
}

// bindNumber returns an expression for a bigint.
func (s *Statement) bindNumber(n int64) string {
	s.Args = append(s.Args, value.Int64(n))
	return "$" + strconv.Itoa(len(s.Args)) + "::int8"
}

// bindNumbers returns an expression for an array of bigints.
func (s *Statement) bindNumbers(n int, number func(i int) int64) string {
	const int8OID = 20
	return s.bindArray(int8OID, n, func(i int) []byte { return value.Int64(number(i)) }) + "::int8[]"
}

// columnar reports whether these columns of a table can be given as arrays.
func (t *Table) columnar(columns []*Column) bool {
	return t.Columnar && !slices.ContainsFunc(columns, func(c *Column) bool { return !c.Columnar })
}

// array returns an expression for n values of a column. They go as text, which the
// server reads as it would a literal.
func (p *speller) array(c *Column, n int, given func(i int) value.Value) string {
	return p.statement.bindArray(textOID, n, func(i int) []byte {
		c, v := c.kept(given(i))
		if v == nil {
			return nil
		}
		if text := p.text(&p.buffer, c, v); text != nil {
			return text
		}
		return []byte{}
	}) + "::text[]::" + c.Cast + "[]"
}

// unnest adds the rows of a run as a table, and returns the array of their first column.
func (w *writer) unnest(columns []*Column, run []change) (first string) {
	w.add("unnest(")
	for i, column := range columns {
		array := w.array(column, len(run), func(row int) value.Value { return run[row].given(i) })
		w.separate(i, ", ")
		if w.add(array); i == 0 {
			first = array
		}
	}
	w.add(") AS v (")
	for i := range columns {
		w.separate(i, ", ")
		w.add("column", strconv.Itoa(i+1))
	}
	w.add(")")
	return first
}

// finish returns the statement on a table, and starts the next. The server refuses a
// prepared query whose columns have changed, so each version of a table has its own text.
func (p *speller) finish(t *Table) Statement {
	if p.statement.Frequent {
		p.sql = fmt.Appendf(p.sql, " -- %x", t.Version)
	}
	s := p.statement
	s.SQL, p.statement = p.take(), Statement{}
	return s
}

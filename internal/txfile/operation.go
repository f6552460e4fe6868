package txfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/literal"
	"github.com/lockstep-tx/lockstep/internal/literal/spell"
	"github.com/lockstep-tx/lockstep/internal/suggest"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema"
)

const example = `{"op":"put","table":"local.accounts","row":{"id":1}}`

// form is what one op takes besides "op" and "table".
type form struct {
	kind     pb.Operation_Kind
	required string
	optional []string
}

var (
	forms = map[string]form{
		"put":    {pb.Operation_KIND_PUT, "row", []string{"add", "remove", "ttl"}},
		"insert": {pb.Operation_KIND_INSERT, "row", []string{"ttl"}},
		"update": {pb.Operation_KIND_UPDATE, "key", []string{"set", "add", "remove", "expect", "ttl"}},
		"delete": {pb.Operation_KIND_DELETE, "key", []string{"expect"}},
	}
	opNames    = slices.Sorted(maps.Keys(forms))
	fieldNames = []string{"op", "table", "row", "key", "set", "add", "remove", "expect", "ttl"}
)

func parseOperation(raw []byte) (*pb.Operation, error) {
	// A column's value lies two objects down.
	lit, err := spell.ParseJSON(raw, limits.Depth+2)
	if err != nil {
		return nil, err
	}
	if lit.GetMap() == nil {
		return nil, fmt.Errorf("%s is not an operation; want an object such as %s", spell.Brief(lit), example)
	}
	fields, err := parseFields(lit.GetMap())
	if err != nil {
		return nil, err
	}
	opName := strings.ToLower(fields["op"].GetText())
	form, ok := forms[opName]
	if !ok {
		return nil, errors.New(`"op" is missing; want one of ` + strings.Join(opNames, ", "))
	}

	op := &pb.Operation{Kind: form.kind, Table: fields["table"].GetText()}
	if op.Table == "" {
		return nil, fmt.Errorf(`%s needs "table", as text such as "local.accounts"`, opName)
	}
	for _, name := range fieldNames[2:] {
		// Programs that write every field give null for those that they do not mean.
		if fields[name].GetKind() == nil {
			continue
		}
		if name != form.required && !slices.Contains(form.optional, name) {
			return nil, fmt.Errorf("%s does not take %q; it takes %s, %s", opName, name, form.required, strings.Join(form.optional, ", "))
		}
		if err := setField(op, name, fields[name]); err != nil {
			return nil, err
		}
	}
	if len(op.Row)+len(op.Key) == 0 {
		return nil, fmt.Errorf(`%s needs %q with the columns of the key, such as {"id":1}`, opName, form.required)
	}
	return op, nil
}

// parseFields returns an operation's fields by their names in lower case. An
// unknown op is reported before unknown fields, which may well be its own.
func parseFields(object *pb.Value_Map) (map[string]*pb.Value, error) {
	var unknownField error
	fields := make(map[string]*pb.Value, len(fieldNames))
	for _, entry := range object.GetEntries() {
		name, lit := strings.ToLower(entry.GetKey().GetText()), entry.GetValue()
		switch {
		case fields[name] != nil:
			return nil, fmt.Errorf("the field %q is given twice", name)
		case name == "op" && !slices.Contains(opNames, strings.ToLower(lit.GetText())):
			return nil, unknown("op", lit, opNames)
		case slices.Contains(fieldNames, name):
			fields[name] = lit
		case unknownField == nil:
			unknownField = unknown("field", entry.GetKey(), fieldNames)
		}
	}
	return fields, unknownField
}

func unknown(noun string, name *pb.Value, known []string) error {
	hint := suggest.Hint(name.GetText(), known)
	if hint == "" {
		hint = "; want one of " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown %s %s%s", noun, spell.Brief(name), hint)
}

func setField(op *pb.Operation, name string, lit *pb.Value) (err error) {
	switch name {
	case "row":
		op.Row, err = parseColumns(name, lit)
	case "key":
		op.Key, err = parseColumns(name, lit)
	case "set":
		op.Set, err = parseColumns(name, lit)
	case "add":
		op.Add, err = parseColumns(name, lit)
	case "remove":
		op.Remove, err = parseColumns(name, lit)
	case "expect":
		op.Expect, err = parseColumns(name, lit)
	case "ttl":
		op.Ttl, err = parseTTL(lit)
	}
	return err
}

func parseColumns(name string, lit *pb.Value) (map[string]*pb.Value, error) {
	if lit.GetMap() == nil {
		return nil, fmt.Errorf(`%q is %s; want an object of columns, such as {"id":1}`, name, spell.Brief(lit))
	}
	entries := lit.GetMap().GetEntries()
	columns := make(map[string]*pb.Value, len(entries))
	for _, entry := range entries {
		columns[entry.GetKey().GetText()] = entry.GetValue()
	}
	return columns, nil
}

func parseTTL(lit *pb.Value) (*int64, error) {
	const most = int64(limits.TTL / time.Second)
	v, err := literal.Bind(schema.Type{Kind: schema.BigInt}, lit)
	if seconds := v.Int64(); err == nil && seconds >= 0 && seconds <= most {
		return &seconds, nil
	}
	return nil, fmt.Errorf(`"ttl" is %s; want a whole number of seconds from 0 to %d`, spell.Brief(lit), most)
}

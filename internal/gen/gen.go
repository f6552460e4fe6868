// Package gen writes Go for a model. What it writes is API of its users' programs,
// so a name or signature in docs/gen.md can never change.
package gen

import (
	"bytes"
	_ "embed"
	"fmt"
	"go/format"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/lockstep-tx/lockstep/internal/model"
)

//go:embed go.tmpl
var goText string

// Go returns the source of one file in the named package.
func Go(m *model.Model, pkg string) ([]byte, error) {
	f := &file{Package: pkg, Kinds: map[string]kind{}, names: scope{"Change": true}, imports: map[string]bool{"context": true, "iter": true}}
	// Concepts choose first, so that the user type of a new attribute renames none.
	for _, c := range m.Concepts {
		f.Concepts = append(f.Concepts, &concept{Concept: c, Var: f.names.claim(exported(c.Name), "Row")})
	}
	for _, c := range f.Concepts {
		f.describe(c)
	}
	var source bytes.Buffer
	if err := template.Must(template.New("go").Parse(goText)).Execute(&source, f); err != nil {
		return nil, err
	}
	return format.Source(source.Bytes())
}

// file is what the template is given.
type file struct {
	Package   string
	Concepts  []*concept
	UserTypes []userType
	// Kinds holds those that some attribute has.
	Kinds map[string]kind

	names   scope
	imports map[string]bool
}

// Imports returns those from the standard library.
func (f *file) Imports() []string { return slices.Sorted(maps.Keys(f.imports)) }

type concept struct {
	*model.Concept
	Var string
	// Members are those of its row, which starts with its Key and ends with its Values.
	Members, Key, Values members
	Lookups              []lookup
}

// Type names the type of its variable.
func (c *concept) Type() string {
	if c.IsEntity() {
		return "entity" + c.Var
	}
	return "relationship" + c.Var
}

// member is a field of a struct.
type member struct {
	Name, Column, Type, Comment string
	// Param and Plain are its name and type as an argument, which cannot be null.
	Param, Plain string
	// Attribute is the type that has its changes.
	Attribute string
}

// Tag spells its struct tag.
func (m member) Tag() string {
	name := m.Column
	if name == "-" {
		name += "," // which would otherwise skip the field
	}
	return fmt.Sprintf("%#q", fmt.Sprintf("lockstep:%q", name))
}

type members []member

func (ms members) join(separator string, spell func(member) string) string {
	spelled := make([]string, len(ms))
	for i, m := range ms {
		spelled[i] = spell(m)
	}
	return strings.Join(spelled, separator)
}

// Params declares them as parameters.
func (ms members) Params() string {
	return ms.join(", ", func(m member) string { return m.Param + " " + m.Plain })
}

// Row spells a tx.Row of those parameters.
func (ms members) Row() string {
	return "tx.Row{" + ms.join(", ", func(m member) string { return fmt.Sprintf("%q: %s", m.Column, m.Param) }) + "}"
}

// lookup is a method that reads by some members.
type lookup struct {
	Method string
	// What names them in its comment.
	What string
	By   members
	Many bool
}

func (f *file) describe(c *concept) {
	// The names of methods are kept whether or not the concept has them yet.
	names := newScope("Get Scan Put Insert Update Delete")
	if !c.IsEntity() {
		names = newScope("Get Scan Put Insert Update Link Unlink GetByFrom GetByTo ScanByFrom ScanByTo")
	}
	params, keyLen := newScope(namesInMethods), c.Form.KeyLen()
	for i, field := range c.Fields[:keyLen+len(c.Attributes)-c.KeyLen] {
		column := c.Form.ColumnNames[i]
		m := member{Name: names.claim(exported(column)), Column: column, Param: params.claim(unexported(column)), Plain: "any"}
		if !field.JSON {
			m.Plain, m.Comment = f.goType(field.Type), comment(field.Type)
		}
		if m.Type = m.Plain; !field.Required {
			m.Type = nullable(m.Plain)
		}
		if i >= keyLen {
			k, arguments := f.kindOf(field.Type, m.Plain)
			m.Attribute, f.Kinds[k.Name] = fmt.Sprintf("%s[%sRow, %s]", k.Name, c.Var, arguments), k
		}
		c.Members = append(c.Members, m)
	}
	c.Key, c.Values = c.Members[:keyLen], c.Members[keyLen:]

	c.Lookups = []lookup{{Method: "Get", What: "key", By: c.Key}}
	for _, unique := range c.Unique {
		var by members
		for _, a := range unique.Attributes {
			by = append(by, c.Members[a])
		}
		method := names.claim("GetBy" + by.join("And", func(m member) string { return m.Name }))
		c.Lookups = append(c.Lookups, lookup{Method: method, What: strings.Join(c.Names(unique.Attributes), " and "), By: by})
	}
	if !c.IsEntity() {
		cut := c.Ends[model.From].Entity.KeyLen
		for end, by := range []members{c.Key[:cut], c.Key[cut:]} {
			verb, many := "GetBy", !c.Ends[end].Single
			what := c.Ends[end].Entity.Name + " at the " + model.EndNames[end] + " end"
			if many {
				verb = "ScanBy"
			}
			c.Lookups = append(c.Lookups, lookup{verb + exported(model.EndNames[end]), what, by, many})
		}
	}
}

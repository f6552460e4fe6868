package cql_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/cql"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/cql")

// A scenario file is a series of cases. Each has a title after "== ", a schema
// file, a line "----" and the expected output. The cases of a file share a store.
const (
	caseMark   = "== "
	outputMark = "\n----\n"
)

type scenario struct{ title, src, want string }

func scenarioFiles(tb testing.TB) []string {
	paths, err := filepath.Glob("../../testdata/cql/*.txt")
	require.NoError(tb, err)
	require.NotEmpty(tb, paths)
	return paths
}

func readScenarios(tb testing.TB, path string) []scenario {
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	var scenarios []scenario
	for _, block := range strings.Split("\n"+string(text), "\n"+caseMark)[1:] {
		title, body, _ := strings.Cut(block, "\n")
		src, want, _ := strings.Cut(body+"\n", outputMark)
		scenarios = append(scenarios, scenario{title, strings.TrimRight(src, "\n"), strings.TrimSpace(want)})
	}
	return scenarios
}

func TestScenarios(t *testing.T) {
	for _, path := range scenarioFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var store cql.Known
			var rewritten []string
			for _, s := range readScenarios(t, path) {
				got := apply(&store, s.src)
				rewritten = append(rewritten, caseMark+s.title+"\n"+s.src+outputMark+got+"\n")
				if !*update {
					require.Equal(t, s.want, got, s.title)
				}
			}
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(strings.Join(rewritten, "\n")), 0o644))
			}
		})
	}
}

// apply changes the store as a participant would, and tells what happened.
func apply(store *cql.Known, src string) string {
	statements, err := cql.Parse(src, *store)
	if err != nil {
		return "error " + err.Error()
	}
	var lines []string
	for _, s := range statements {
		head := fmt.Sprintf("%d: %s", s.Line, s.Object())
		switch {
		case s.Kind == cql.Ignored:
			lines = append(lines, head+" is ignored: "+s.Note)
		case s.Exists:
			lines = append(lines, head+" exists")
		default:
			lines = append(lines, head, "   "+s.CQL("shop"))
			lines = append(lines, define(store, s)...)
		}
	}
	return strings.Join(lines, "\n")
}

func define(store *cql.Known, s cql.Statement) (lines []string) {
	switch s.Kind {
	case cql.Type:
		store.Types = append(store.Types, s.Type)
	case cql.Index:
		store.Indexes = append(store.Indexes, s.Name)
	default:
		store.Tables = slices.DeleteFunc(store.Tables, func(t schema.Table) bool { return t.Name == s.Name })
		store.Tables = append(store.Tables, s.Table)
	}
	for i, c := range s.Table.Columns {
		line := fmt.Sprintf("   - %s %s", c.Name, c.Type)
		switch {
		case i < s.Table.PartitionKey:
			line += ", partition key"
		case c.Descending:
			line += ", clustering key, descending"
		case i < s.Table.KeyLen():
			line += ", clustering key"
		case c.Static:
			line += ", static"
		}
		lines = append(lines, line)
	}
	if s.Table.DefaultTTL > 0 {
		lines = append(lines, fmt.Sprintf("   rows live for %d seconds", s.Table.DefaultTTL))
	}
	return lines
}

package gen

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/schema"
)

func TestMistakesDoNotCompile(t *testing.T) {
	source, err := os.ReadFile("testdata/mistakes/mistakes.go")
	require.NoError(t, err)
	output, err := exec.Command("go", "build", "-gcflags=-e", "./testdata/mistakes").CombinedOutput()
	require.Error(t, err)
	reported := map[string]string{}
	for _, match := range regexp.MustCompile(`mistakes\.go:(\d+):\d+: (.*)`).FindAllStringSubmatch(string(output), -1) {
		reported[match[1]] += match[2]
	}
	require.NotEmpty(t, reported, "%s", output)
	for i, line := range strings.Split(string(source), "\n") {
		if _, want, found := strings.Cut(line, " // "); found {
			assert.Contains(t, reported[strconv.Itoa(i+1)], want, line)
		} else {
			assert.Empty(t, reported[strconv.Itoa(i+1)], line)
		}
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]string{
		"id": "ID id", "book_id": "BookID bookID", "id_card": "IDCard idCard", "from.url": "FromURL fromURL",
		"firstName": "FirstName firstName", "ISBN": "ISBN isbn", "video": "Video video", "__": "X x", "_2fa": "X2fa x2fa",
	} {
		assert.Equal(t, want, exported(name)+" "+unexported(name))
	}
}

// The package sample has all other types. No test cluster's store can hold these.
func TestTypesOfSQLTables(t *testing.T) {
	spec, err := model.Parse("model", `{store: s, entities: {E: {key: [id], attributes: [doc, at]}},
tables: {t: {rows: E, columns: {id: E.id, doc: E.doc, at: E.at}}}}`)
	require.NoError(t, err)
	m, err := model.Compile(spec, catalog.NewTables("s", []schema.Table{{Name: "t", PartitionKey: 1, Columns: []schema.Column{
		{Name: "id", Type: schema.Type{Kind: schema.Int}},
		{Name: "doc", Type: schema.Type{Kind: schema.JSON}},
		{Name: "at", Type: schema.Type{Kind: schema.Microstamp}},
	}}}), nil)
	require.NoError(t, err)
	source, err := Go(m, "db")
	require.NoError(t, err)
	for _, want := range []string{`Doc +json\.RawMessage `, `At +\*time\.Time `, `\t"encoding/json"\n`, `\t"time"\n`} {
		assert.Regexp(t, want, string(source))
	}
}

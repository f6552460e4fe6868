package cassandra

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/cql"
)

func TestDropTables(t *testing.T) {
	f := newFixture(t, `CREATE TABLE "Gone" (k int PRIMARY KEY); CREATE TABLE kept (k int PRIMARY KEY);`)

	requireRefusal(t, f.DropTables(t.Context(), "kept", cql.StagedTable), "no table was dropped")
	require.NoError(t, f.DropTables(t.Context(), "Gone", "never_made"))

	require.ErrorIs(t, f.page(participant.Span{Table: "Gone"}).Err, participant.ErrStale)
	f.describe()
	require.Equal(t, []string{"kept"}, slices.Collect(maps.Keys(f.tables)))
}

package main

import (
	_ "embed"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/tx/txtest"
)

var (
	//go:embed schema.cql
	schema string
	//go:embed model.yaml
	model string
)

func TestARenameMovesTheAuthorsBooks(t *testing.T) {
	cluster := txtest.New(t, txtest.Stores{"local": schema})
	cluster.ApplyModel(t, model)
	for range 2 {
		result, err := run(t.Context(), cluster.Addrs())
		require.NoError(t, err)
		require.Equal(t, "James Tiptree Jr.: []\nAlice Sheldon: [\"Up the Walls of the World\"]", result)
	}
}

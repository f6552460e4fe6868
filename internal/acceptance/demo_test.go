package acceptance

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/demo"
	"github.com/lockstep-tx/lockstep/internal/testenv"
)

func TestDemoTellsItsStoryAndCleansUp(t *testing.T) {
	onBothStores(t, func(t *testing.T, url string) {
		temp := t.TempDir()
		var story strings.Builder
		command := exec.Command(testenv.Binary(t), "demo", "--json")
		if url != "" {
			command.Args = append(command.Args, "--store", url)
		}
		command.Env, command.Stderr = append(os.Environ(), "TMPDIR="+temp), &story
		output, err := command.Output()
		require.NoError(t, err, story.String())

		var result demo.Result
		require.NoError(t, json.Unmarshal(output, &result))
		require.NotEqual(t, result.Killed, result.Leader)
		require.Len(t, result.Rows, 3)
		for table, rows := range result.Rows {
			require.Equal(t, 3, rows, table)
			if url != "" {
				require.ErrorContains(t, testenv.CQL(t, url).Query("SELECT * FROM "+table).Exec(), "does not exist")
			}
		}
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

package txlog

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/txlog")

// A scenario file is a series of cases. Each has a title after "== ", the commands
// of a [story], a line "----" and the expected output. The cases of a file share a log.
const (
	testdata   = "../../testdata/txlog/"
	caseMark   = "== "
	outputMark = "\n----\n"
)

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob(testdata + "*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			got := play(t, string(text), false)
			require.Equal(t, got, play(t, string(text), true), "a restore after each command changed the story")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			} else {
				require.Equal(t, string(text), got)
			}
		})
	}
}

// play returns a scenario file with the output that its commands give.
func play(t *testing.T, text string, restoring bool) string {
	s := newStory(t)
	var cases []string
	for _, block := range strings.Split("\n"+text, "\n"+caseMark)[1:] {
		title, body, _ := strings.Cut(block, "\n")
		commands, _, _ := strings.Cut(body+"\n", outputMark)
		commands = strings.TrimSpace(commands)
		var out strings.Builder
		for command := range strings.SplitSeq(commands, "\n") {
			if answer := s.do(command); answer != "" {
				fmt.Fprintf(&out, "%-26s %s\n", command, answer)
			}
			if restoring {
				s.state = restore(t, snapshot(t, s.state.image()))
			}
		}
		cases = append(cases, caseMark+title+"\n"+commands+outputMark+out.String())
	}
	return strings.Join(cases, "\n")
}

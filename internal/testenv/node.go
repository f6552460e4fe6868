package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Node is a Cassandra server that one test has to itself, to configure or to crash.
type Node struct {
	// Address is the host and port of CQL. A restart keeps it.
	Address string

	t   testing.TB
	dir string
}

// StartNode starts a server with no keyspaces, which takes some seconds, and ends
// it with the test. Settings are lines for its cassandra.yaml. The test is skipped
// if `make servers` has not installed Cassandra here.
func StartNode(t testing.TB, settings string) *Node {
	t.Helper()
	if _, err := os.Stat(filepath.Join(moduleRoot(t), ".servers", "cassandra", "lib", "pom.xml")); err != nil {
		t.Skip("this test starts a Cassandra of its own: run `make servers` without LOCKSTEP_TEST_CASSANDRA to install one")
	}
	n := &Node{t: t, dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(n.dir, "extra.yaml"), []byte(settings), 0o600))
	t.Cleanup(n.Kill)
	n.Start()
	return n
}

// Kill ends the server as a crash would.
func (n *Node) Kill() { n.run("kill") }

// Start starts the server again, on the data that it left.
func (n *Node) Start() { n.Address = n.run("start") }

func (n *Node) run(command string) string {
	n.t.Helper()
	var messages strings.Builder
	script := exec.Command(filepath.Join(moduleRoot(n.t), "scripts", "cassandra", "node.sh"), command, n.dir)
	script.Stderr = &messages
	output, err := script.Output()
	require.NoError(n.t, err, messages.String())
	return strings.TrimSpace(string(output))
}

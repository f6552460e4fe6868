package cassandra

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/checkup"
)

// testCheckup needs a server with a periodic commit log, and a user with SELECT and MODIFY on the keyspace.
func testCheckup(t *testing.T, owner, user *fixture) {
	expect := func(check func(context.Context) ([]checkup.Finding, error), want ...string) []checkup.Finding {
		t.Helper()
		findings, err := check(t.Context())
		require.NoError(t, err)
		require.Len(t, findings, len(want))
		for i, f := range findings {
			require.Contains(t, string(f.Level)+": "+f.Message, want[i])
		}
		return findings
	}
	mend := func(findings ...checkup.Finding) {
		for _, f := range findings {
			for statement := range strings.SplitSeq(f.Remedy, "; ") {
				owner.cql(statement)
			}
		}
	}
	checks := user.Checks()

	owner.cql("ALTER KEYSPACE shop WITH durable_writes = false")
	mend(expect(checks.Durability, "problem: durable_writes is false", "unchecked: commitlog_sync cannot be read")...)
	expect(checks.Durability, "problem: commitlog_sync is periodic and the keyspace has one replica")

	owner.cql("REVOKE ALL ON KEYSPACE shop FROM ann")
	mend(expect(checks.Privileges,
		"problem: user ann lacks SELECT on Lockstep's own", "problem: user ann lacks MODIFY on Lockstep's own",
		"problem: user ann lacks MODIFY on some tables", "warning: user ann lacks SELECT on some tables", "warning: user ann lacks UNMASK")...)
	expect(checks.Privileges)

	owner.cql("REVOKE MODIFY ON TABLE t FROM ann")
	expect(checks.Privileges, "lacks MODIFY on some tables")
	owner.cql("CREATE ROLE writers")
	owner.cql("GRANT MODIFY ON KEYSPACE shop TO writers")
	owner.cql("GRANT writers TO ann")
	expect(checks.Privileges)
	expect(owner.Checks().Privileges)
}

func TestAPeriodicCommitLogIsJudgedByTheReplicasThatAcknowledge(t *testing.T) {
	spread := map[string]string{"class": "org.apache.cassandra.locator.NetworkTopologyStrategy", "east": "1", "west": "3/1"}
	require.Equal(t, checkup.Warning, periodic(replicas(spread, "")).Level)
	require.Equal(t, checkup.Warning, periodic(replicas(spread, "west")).Level)
	require.Equal(t, checkup.Problem, periodic(replicas(spread, "east")).Level)
	require.Equal(t, checkup.Warning, periodic(replicas(map[string]string{"replication_factor": "3"}, "east")).Level)
}

package cassandra

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/testenv"
	"github.com/lockstep-tx/lockstep/participant"
)

func TestParseURL(t *testing.T) {
	for url, want := range map[string]config{
		"cassandra://db/shop": {hosts: []string{"db:9042"}, keyspace: "shop", consistency: gocql.Quorum},
		"cassandra://ann:p%25/?@#:@a:1,[::1],10.0.0.1:2/Shop?dc=east": {
			hosts: []string{"a:1", "[::1]:9042", "10.0.0.1:2"}, keyspace: "Shop",
			user: "ann", password: "p%/?@#:", dc: "east", consistency: gocql.LocalQuorum,
		},
		"cassandra://db/shop?consistency=EACH_QUORUM&dc=east&tls=true&ca=a&cert=b&key=c&counter_timeout=2s": {
			hosts: []string{"db:9042"}, keyspace: "shop", dc: "east", consistency: gocql.EachQuorum,
			tls: true, ca: "a", cert: "b", key: "c", counterTimeout: 2 * time.Second,
		},
	} {
		got, err := parseURL(url)
		require.NoError(t, err, url)
		require.Equal(t, want, got)
	}
}

func TestBadURLsSayWhatToDoAndHideThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"cql://ann:secret@db/shop":                       "does not start with cassandra://",
		"cassandra://ann:secret@db":                      "needs a keyspace",
		"cassandra://ann:secret@/shop":                   "missing or malformed host",
		"cassandra://ann:secret/shop":                    "missing or malformed host",
		"cassandra://secret@db/shop":                     "does not follow user:password",
		"cassandra://ann:secret%zz@db/shop":              "spell it %25",
		"cassandra://ann:secret@db:70000/shop":           "port outside 1 to 65535",
		"cassandra://db/shop?password=secret":            `unknown option "password": the options are ca, cert,`,
		"cassandra://db/shop?dc=secret%zz":               "malformed options",
		"cassandra://db/shop?dc=a&dc=b":                  `gives the option "dc" twice`,
		"cassandra://ann:secret@db/shop?consistency=one": "a read can miss a committed write",
		"cassandra://db/shop?consistency=local_quorum":   "needs dc=NAME",
		"cassandra://db/shop?tls=maybe":                  "true or false",
		"cassandra://db/shop?ca=ca.pem":                  "need tls=true",
		"cassandra://db/shop?tls=true&cert=cert.pem":     "give both",
		"cassandra://db/shop?counter_timeout=5":          "a duration such as 5s",
	} {
		_, err := parseURL(url)
		require.ErrorContains(t, err, want, url)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestOpenWithNoServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	url := "cassandra://ann:secret@" + listener.Addr().String() + "/shop"

	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		conn, _ := listener.Accept()
		cancel()
		accepted <- conn
	}()
	_, err = Open(ctx, url)
	require.ErrorIs(t, err, context.Canceled, "a server that says nothing must not hold up the caller")
	require.NoError(t, (<-accepted).Close())

	require.NoError(t, listener.Close())
	_, err = Open(t.Context(), url)
	require.ErrorContains(t, err, "connection refused: check that Cassandra is running")
	require.NotContains(t, err.Error(), "secret")
}

func TestOpenChecksTheKeyspace(t *testing.T) {
	t.Parallel()
	url := testenv.Cassandra(t)
	cfg, err := parseURL(url)
	require.NoError(t, err)

	_, err = Open(t.Context(), strings.Replace(url, cfg.keyspace, "not_there", 1))
	require.ErrorContains(t, err, `run: CREATE KEYSPACE "not_there" WITH replication`)

	cfg.dc = "atlantis"
	_, err = open(t.Context(), cfg)
	require.ErrorContains(t, err, `name a host in data centre "atlantis"`)

	ids, errs := make([]string, 4), make([]error, 4)
	forEach(len(ids), len(ids), func(i int) {
		var s *Store
		if s, errs[i] = Open(t.Context(), url); errs[i] == nil {
			description, _ := s.Describe(t.Context())
			ids[i], errs[i] = description.ID, s.Close()
		}
	})
	require.Equal(t, make([]error, 4), errs, "several processes open a fresh keyspace at once")
	var id gocql.UUID
	plain := testenv.CQL(t, url)
	require.NoError(t, plain.Query("SELECT id FROM system_schema.tables WHERE keyspace_name = ? AND table_name = 'lockstep_staged'",
		cfg.keyspace).Scan(&id))
	require.Equal(t, []string{id.String(), id.String(), id.String(), id.String()}, ids)

	require.NoError(t, plain.Query("ALTER TABLE lockstep_floor WITH comment = 'Lockstep format 2'").Exec())
	_, err = Open(t.Context(), url)
	require.ErrorContains(t, err, `lockstep_floor has the comment "Lockstep format 2", and this release works with "Lockstep format 1"`)
}

func TestEveryConsistencyLevel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int PRIMARY KEY, n counter)")
	var dc string
	require.NoError(t, f.plain.Query("SELECT data_center FROM system.local").Scan(&dc))
	if strings.Contains(f.url, "?") {
		t.Skip("the server's URL has options of its own")
	}
	for i, options := range []string{"consistency=all", "consistency=each_quorum", "dc=" + dc} {
		g := f.anotherAt(t, f.url+"?"+options)
		g.commit(set("t", keyOf(i32(i)), "n", i64(5)))
		require.Equal(t, []participant.Row{{i32(i), i64(5)}}, g.all(participant.Span{Table: "t", Key: keyOf(i32(i))}))
	}
}

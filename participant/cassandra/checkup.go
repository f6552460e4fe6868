package cassandra

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/lockstep-tx/lockstep/internal/checkup"
	"github.com/lockstep-tx/lockstep/schema/cql"
)

// Checks serves `lockstep doctor`. The clock and the settings are those of one node.
func (s *Store) Checks() checkup.Checks {
	return checkup.Checks{Clock: s.clock, Durability: s.durability, Privileges: s.privileges}
}

func (s *Store) clock(ctx context.Context) (now time.Time, _ error) {
	err := s.get(ctx, s.local("SELECT toTimestamp(now()) FROM system.local WHERE key = 'local'"), &now)
	return now, err
}

func (s *Store) durability(ctx context.Context) (findings []checkup.Finding, _ error) {
	var logged bool
	var replication map[string]string
	q := s.local("SELECT durable_writes, replication FROM system_schema.keyspaces WHERE keyspace_name = ?", s.keyspace)
	if err := s.get(ctx, q, &logged, &replication); err != nil {
		return nil, err
	}
	if !logged {
		findings = append(findings, checkup.Finding{
			Level: checkup.Problem, Message: "durable_writes is false, so writes skip the commit log, and a crash undoes votes and promotions",
			Remedy: "ALTER KEYSPACE " + quote(s.keyspace) + " WITH durable_writes = true",
		})
	}

	var sync, dc string
	var peers int
	err := s.get(ctx, s.local("SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'"), &sync)
	switch {
	case isRefusal(err) || err == nil && sync == "":
		return append(findings, checkup.Finding{
			Level: checkup.Unchecked, Message: "commitlog_sync cannot be read from system_views.settings",
			Remedy: "GRANT SELECT ON system_views.settings TO " + quote(s.user),
		}), nil
	case err != nil || sync != "periodic":
		return findings, err
	}
	if err := s.get(ctx, s.local("SELECT count(*) FROM system.peers"), &peers); err != nil {
		return findings, err
	}
	if s.session.Query("").GetConsistency() == gocql.LocalQuorum {
		if err := s.get(ctx, s.local("SELECT data_center FROM system.local WHERE key = 'local'"), &dc); err != nil {
			return findings, err
		}
	}
	return append(findings, periodic(min(replicas(replication, dc), peers+1))), nil
}

// replicas counts those of a keyspace in one data centre, or else in all.
func replicas(replication map[string]string, dc string) (total int) {
	for name, factor := range replication {
		if dc == "" || name == dc || name == "replication_factor" {
			n, _ := strconv.Atoi(strings.Split(factor, "/")[0]) // the class is no number
			total += n
		}
	}
	return total
}

func periodic(replicas int) checkup.Finding {
	const remedy = "in cassandra.yaml set commitlog_sync: batch and remove commitlog_sync_period, and restart each node"
	if replicas > 1 {
		return checkup.Finding{
			Level: checkup.Warning, Remedy: remedy,
			Message: "commitlog_sync is periodic, so votes and promotions are undone if the replicas that acknowledged them lose power together",
		}
	}
	return checkup.Finding{
		Level: checkup.Problem, Remedy: remedy + "; or keep three replicas",
		Message: "commitlog_sync is periodic and the keyspace has one replica, so a single crash can undo votes and promotions",
	}
}

func (s *Store) privileges(ctx context.Context) (findings []checkup.Finding, _ error) {
	if s.user == "" {
		return nil, nil // a server that asks for no login checks no permissions
	}
	c, err := s.refresh(ctx, nil)
	if err != nil {
		return nil, err
	}
	held, err := s.permissions(ctx)
	if err != nil || held == nil {
		return nil, err
	}
	require := func(permission string, tables []string, level checkup.Level, consequence string) {
		var grants []string
		for _, table := range tables {
			if !slices.ContainsFunc([]string{"<all keyspaces>", "<keyspace " + s.keyspace + ">", "<all tables in " + s.keyspace + ">", "<table " + s.keyspace + "." + table + ">"},
				func(resource string) bool { return held[resource+permission] }) {
				grants = append(grants, fmt.Sprintf("GRANT %s ON TABLE %s TO %s", permission, s.qualified(table), quote(s.user)))
			}
		}
		if len(grants) > 0 {
			findings = append(findings, checkup.Finding{
				Level: level, Message: fmt.Sprintf("user %s lacks %s on %s", s.user, permission, consequence), Remedy: checkup.List(grants, "; "),
			})
		}
	}
	theirs := slices.Sorted(maps.Keys(c.tables))
	for _, permission := range []string{"SELECT", "MODIFY"} {
		require(permission, []string{cql.FloorTable, cql.StagedTable}, checkup.Problem, "Lockstep's own tables, so transactions cannot be staged, promoted or swept")
	}
	require("MODIFY", theirs, checkup.Problem, "some tables, so a transaction that writes one commits and is then blocked")
	require("SELECT", theirs, checkup.Warning, "some tables, so transactions that read them abort")
	masked := slices.DeleteFunc(theirs, func(name string) bool { return c.tables[name].masked == "" })
	require("UNMASK", masked, checkup.Warning, "tables with masked columns, so transactions that read them abort")
	return findings, nil
}

// permissions returns each resource joined to each permission that the user has on it,
// through any role. It returns nil for a user who needs none.
func (s *Store) permissions(ctx context.Context) (map[string]bool, error) {
	list := func(what string) (rows []map[string]any, _ error) {
		err := s.send(ctx, func() (err error) {
			rows, err = s.local("LIST " + what + " OF " + quote(s.user)).WithContext(ctx).Iter().SliceMap()
			return err
		})
		return rows, err
	}
	grants, err := list("ALL PERMISSIONS")
	if checksNoPermissions(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	roles, err := list("ROLES")
	if err != nil || slices.ContainsFunc(roles, func(role map[string]any) bool { return role["super"] == true }) {
		return nil, err
	}
	held := map[string]bool{}
	for _, grant := range grants {
		held[fmt.Sprint(grant["resource"], grant["permission"])] = true
	}
	return held, nil
}

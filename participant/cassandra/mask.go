package cassandra

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-tx/lockstep/participant"
)

// checkUnmasked refuses a table of which Cassandra would show this user masked
// values. Nothing in an answer tells them from real ones, and a transaction could
// write them back.
func (s *Store) checkUnmasked(ctx context.Context, t *table) error {
	if t.masked == "" || s.user == "" {
		return nil
	}
	now := s.now()
	if confirmed := t.unmasked.Load(); confirmed != nil && now.Sub(*confirmed) < recheckInterval {
		return nil
	}
	switch allowed, err := s.mayUnmask(ctx, t); {
	case err != nil:
		return fmt.Errorf("list the permissions of user %s: %w", s.user, err)
	case !allowed:
		return participant.Refuse("column %s is masked for user %s: run GRANT UNMASK ON TABLE %s TO %s",
			t.masked, s.user, t.qualified, quote(s.user))
	}
	t.unmasked.Store(&now)
	return nil
}

func (s *Store) mayUnmask(ctx context.Context, t *table) (allowed bool, err error) {
	// These statements take no bound values, and their columns vary between releases.
	list := func(what string, grants func(row map[string]any) bool) error {
		return s.send(ctx, func() error {
			rows, err := s.local("LIST " + what + " OF " + quote(s.user)).WithContext(ctx).Iter().SliceMap()
			allowed = slices.ContainsFunc(rows, grants)
			return err
		})
	}
	err = list("UNMASK ON TABLE "+t.qualified, func(map[string]any) bool { return true })
	switch {
	case checksNoPermissions(err):
		return true, nil
	case err != nil || allowed:
		return allowed, err
	}
	err = list("ROLES", func(role map[string]any) bool { return role["super"] == true })
	return allowed, err
}

// checksNoPermissions recognizes the answer of such a server to a LIST.
func checksNoPermissions(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "AllowAllAuthorizer") || strings.Contains(err.Error(), "not anonymous"))
}

package sqlstore

import (
	"context"
	"fmt"
)

// DropTables drops the user's tables of exactly these names, and passes over any that
// is not there. It takes no lock of Lockstep's: a committed transaction that has yet
// to write to one of them is blocked until the table is back.
func (s *Store) DropTables(ctx context.Context, names ...string) error {
	return s.pool.do(ctx, s.gates.defines, nil, func(session *Session) error {
		tables, err := s.reload(ctx, session)
		if err != nil {
			return err
		}
		s.makePatient(session)
		for _, name := range names {
			if table := tables[name]; table != nil {
				if err := session.Run(ctx, "DROP TABLE IF EXISTS "+table.Into); err != nil {
					return fmt.Errorf("drop table %s: %w", name, err)
				}
			}
		}
		return nil
	})
}

// Branches asks the server for the names of the transactions that are prepared in the
// database. Those of Lockstep hold the id of their cluster.
func (s *Store) Branches(ctx context.Context) (names []string, _ error) {
	err := s.pool.do(ctx, s.gates.chores, nil, func(session *Session) (err error) {
		names, err = s.dialect.Branches(ctx, session)
		return err
	})
	return names, err
}

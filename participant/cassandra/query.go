package cassandra

import (
	"context"
	"errors"
	"strings"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-tx/lockstep/participant"
)

// maxInFlight bounds a store's requests, and the goroutines of one call that make them.
const maxInFlight = 256

// local returns a query about the node that answers it. One routing key sends all
// of them, and all schema changes, to the same node while it is up, so that they
// see one history of the schema.
func (s *Store) local(text string, args ...any) *gocql.Query {
	return s.session.Query(text, args...).Consistency(gocql.One).RoutingKey([]byte{})
}

// query returns the query for a statement, at the store's consistency.
func (s *Store) query(st *statement) *gocql.Query {
	return s.session.Query(st.text.String(), st.args...).RoutingKey(st.route)
}

// send makes one request when there is room for it.
func (s *Store) send(ctx context.Context, request func() error) error {
	select {
	case s.inFlight <- struct{}{}:
		defer func() { <-s.inFlight }()
		return classify(request())
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) exec(ctx context.Context, q *gocql.Query) error {
	return s.send(ctx, q.WithContext(ctx).Exec)
}

// scan reads each row into dest, and then calls visit.
func (s *Store) scan(ctx context.Context, q *gocql.Query, visit func(), dest ...any) error {
	return s.send(ctx, func() error {
		rows := q.WithContext(ctx).Iter()
		for rows.Scan(dest...) {
			visit()
		}
		return rows.Close()
	})
}

// get reads the one row of q into dest, which stays as it is if there is none.
func (s *Store) get(ctx context.Context, q *gocql.Query, dest ...any) error {
	return s.scan(ctx, q, func() {}, dest...)
}

// batch sends statements in one request. Cassandra applies those for one partition as one write.
func (s *Store) batch(ctx context.Context, timestamp int64, entries []gocql.BatchEntry) error {
	batch := s.session.NewBatch(gocql.UnloggedBatch).WithContext(ctx).WithTimestamp(timestamp)
	batch.Entries = entries
	return s.send(ctx, func() error { return s.session.ExecuteBatch(batch) })
}

// classify makes a refusal of an error by which the server says that it did nothing
// and would do nothing the next time.
func classify(err error) error {
	if rejection, ok := errors.AsType[gocql.RequestError](err); ok {
		switch rejection.Code() {
		case gocql.ErrCodeInvalid, gocql.ErrCodeUnauthorized, gocql.ErrCodeSyntax, gocql.ErrCodeConfig:
			return participant.Refuse("Cassandra says: %s", rejection.Message())
		}
	}
	return err
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*participant.Refusal](err)
	return ok
}

// inParallel calls do for each item, and returns the first error. After one it
// starts no more calls, and waits for those under way.
func inParallel[T any](items []T, limit int, do func(T) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for _, item := range items {
		if failed.Err() != nil {
			break
		}
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

// forEach calls do for 0 to n-1, in parallel.
func forEach(n, limit int, do func(i int)) {
	if n == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // no call fails
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// qualified spells the name of a table in the store's keyspace.
func (s *Store) qualified(table string) string { return quote(s.keyspace) + "." + quote(table) }

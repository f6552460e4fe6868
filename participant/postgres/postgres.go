// Package postgres is the participant for a PostgreSQL database.
//
// It works on the tables that the database has, and adds three of its own, whose
// names start with lockstep_.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/internal/sqlstore"
)

var urlForm = sqlstore.URLForm{
	Server:  "PostgreSQL",
	Schemes: []string{"postgres", "postgresql"},
	Options: []string{"sslmode", "sslrootcert", "sslcert", "sslkey", "channel_binding", "connect_timeout", "search_path"},
}

// Open connects to the database that a URL names:
//
//	postgres://[user[:password]@]host[:port][,host…]/database[?option=value&…]
//
// With prepare=native each transaction is prepared by the server itself. The options
// sslmode, sslrootcert, sslcert, sslkey, channel_binding and connect_timeout are those
// of libpq, and search_path is the server's. The participant is a [participant.SQLDefiner].
func Open(ctx context.Context, url string) (participant.Participant, error) {
	u, err := urlForm.Parse(url)
	if err != nil {
		return nil, err
	}
	config, err := configure(u)
	if err != nil {
		return nil, err
	}
	store, err := sqlstore.Open(ctx, &dialect{config: config, native: u.Native, opening: rand.Text()[:8]}, u.Native)
	if err != nil {
		return nil, fmt.Errorf("open PostgreSQL: %w", err)
	}
	return store, nil
}

func configure(u sqlstore.URL) (*pgconn.Config, error) {
	// Of several hosts, only the primary will do.
	options := url.Values{"connect_timeout": {"10"}, "target_session_attrs": {"primary"}}
	for name, given := range u.Options {
		options.Set(name, given)
	}
	// The driver gets no password to quote.
	public := url.URL{Scheme: "postgres", Host: u.Hosts, Path: "/" + u.Database, RawQuery: strings.ReplaceAll(options.Encode(), "+", "%20")}
	if u.User != "" {
		public.User = url.User(u.User)
	}
	config, err := pgconn.ParseConfig(public.String())
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bad.ConnString = "the PostgreSQL URL"
	}
	if err != nil {
		return nil, err
	}
	// Not the one in PGPASSWORD, which whoever may add a store could have sent to any host.
	config.Password = u.Password
	maps.Copy(config.RuntimeParams, settings)
	return config, nil
}

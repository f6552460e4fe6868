package sqlstore_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant/internal/sqlstore"
)

func TestURL(t *testing.T) {
	form := sqlstore.URLForm{Server: "SQL", Schemes: []string{"sql"}, Options: []string{"tls"}}
	u, err := form.Parse("sql://a%40b:p%2Fw@one:1,[::1]/my%20db?tls=true&prepare=native")
	require.NoError(t, err)
	require.Equal(t, sqlstore.URL{
		User: "a@b", Password: "p/w", Hosts: "one:1,[::1]", Database: "my db", Options: map[string]string{"tls": "true"}, Native: true,
	}, u)

	for url, want := range map[string]string{
		"app:hunter2@host/db":              "has another scheme",
		"sql://app:hunter2/db":             "malformed host",
		"sql://app:hunter2%@host/db":       "percent sign",
		"sql://app:hunter2@host":           "names no database",
		"sql://host/db?password=hunter2":   `unknown option "password": the options are prepare, tls`,
		"sql://host/db?hunter2":            "malformed option",
		"sql://host/db?tls=1&tls=hunter2":  `gives the option "tls" twice`,
		"sql://host/db?prepare=hunter2":    "staged or native",
		"sql://app:hunter2@host,/database": "malformed host",
	} {
		_, err := form.Parse(url)
		require.ErrorContains(t, err, want, url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOpenFails(t *testing.T) {
	onBoth(t, func(f *fixture) {
		secret := strings.Replace(f.url, "@", "_nobody:hunter2@", 1)
		for url, want := range map[string]string{
			secret:         "_nobody",
			f.url + "_not": "_not",
			secret + f.pick("?sslmode=never", "?tls=never"):                                  f.pick("sslmode is invalid", "true or false"),
			secret + f.pick("?sslmode=verify-full&sslrootcert=/absent", "?tls=1&ca=/absent"): "/absent",
		} {
			_, err := f.open(f.t.Context(), url)
			require.ErrorContains(f.t, err, want)
			require.NotContains(f.t, err.Error(), "hunter2")
			require.NotContains(f.t, err.Error(), "\n")
		}

		// A vote on the first of several chunks needs a second session.
		f.create("CREATE TABLE t (id int PRIMARY KEY); UPDATE lockstep_store SET id = 'another'")
		require.ErrorContains(f.t, f.vote(f.large()[0]), "not the one that was opened")

		f.exec("UPDATE lockstep_store SET format = 2")
		_, err := f.open(f.t.Context(), f.url)
		require.ErrorContains(f.t, err, "in format 2, and this release reads format 1")
	})
}

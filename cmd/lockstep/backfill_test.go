package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/tx/txtest"
)

// interrupter is a user who presses Ctrl-C at the first output.
type interrupter func()

func (interrupt interrupter) Write(p []byte) (int, error) {
	interrupt()
	return len(p), nil
}

// A scenario cannot hold this, since progress differs from run to run.
func TestASlowBackfillIsShownAndAwaitedAgain(t *testing.T) {
	const books, model = 1000, `
store: local
entities: {Book: {key: [id], attributes: [title]}}
tables:
  books: {rows: Book, columns: {id: Book.id, title: Book.title}}
  titles: {rows: Book, columns: {title: Book.title, id: Book.id}}`
	addr := txtest.New(t, txtest.Stores{"local": `
CREATE TABLE books (id int PRIMARY KEY, title text);
CREATE TABLE titles (title text, id int, PRIMARY KEY (title, id));`}).Addrs()[0]
	command := func(stdin, line string) result { return lockstep(t.Context(), stdin, words(line+" --addr "+addr)...) }
	var puts strings.Builder
	for id := range books {
		fmt.Fprintf(&puts, `{"op":"put","table":"local.books","row":{"id":%d,"title":"Dune"}}`+"\n", id)
	}
	command(puts.String(), "exec -").require(t, 0)

	command(model, "model apply - --rate 1 --no-wait").require(t, 0, "fills", "titles", backfillGoesOn)
	command("", "status").require(t, 0, "backfill: store local is filling titles: ")
	command("", "model show local").require(t, 0, "backfill: store local is filling titles: ")
	var status statusJSON
	require.NoError(t, json.Unmarshal([]byte(command("", "status --json").stdout), &status))
	require.Len(t, status.Backfills, 1)
	require.Equal(t, []fillJSON{{Table: "titles"}}, status.Backfills[0].Fills)
	require.Equal(t, []string{"books"}, status.Backfills[0].Reads)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var stderr strings.Builder
	require.Equal(t, 1, run(ctx, words("model apply - --addr "+addr), strings.NewReader(model), interrupter(interrupt), &stderr))
	require.Equal(t, "lockstep: interrupted\n"+backfillGoesOn+"\n", stderr.String())

	command(model, "model apply - --rate 100000").require(t, 0, "already has the model", "filled 1 table")
	require.NotContains(t, command("", "status").stdout, "backfill")
	command("", "verify local.titles").require(t, 0, "every copy agrees: 1000 rows")
}

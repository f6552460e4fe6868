// Command library adds a book and renames its author, and shows the copies following.
//
// With `lockstep dev` running:
//
//	lockstep schema apply local examples/library/schema.cql
//	lockstep model apply examples/library/model.yaml
//	go run ./examples/library
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/lockstep-tx/lockstep/tx"
)

type author struct {
	ID   int
	Name string
}

type book struct {
	ID        int
	Title     string
	Tags      []string
	Published string
}

// publish writes the author, the book, and its rows by author and by tag.
func publish(ctx context.Context, client *tx.Client, a author, b book) error {
	t := tx.Begin(client)
	t.Link("Writes", a, b, nil)
	_, err := t.Commit(ctx)
	return err
}

// rename changes one attribute. The planner finds its copies, and moves the rows that it keys.
func rename(ctx context.Context, client *tx.Client, id int, name string) error {
	t := tx.Begin(client)
	t.Update("Author", tx.Row{"id": id}, tx.Set(tx.Row{"name": name}))
	_, err := t.Commit(ctx)
	return err
}

// titlesBy reads a table that this program never writes to.
func titlesBy(ctx context.Context, client *tx.Client, name string) (titles []string, err error) {
	for b, err := range tx.ScanAs[book](ctx, tx.Begin(client), "local.books_by_author_name", tx.Row{"author_name": name}) {
		if err != nil {
			return nil, err
		}
		titles = append(titles, b.Title)
	}
	return titles, nil
}

func run(ctx context.Context, addrs []string) (string, error) {
	client, err := tx.Dial(ctx, tx.Config{Addrs: addrs})
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()

	const penName, name = "James Tiptree Jr.", "Alice Sheldon"
	if err := publish(ctx, client, author{8, penName}, book{20, "Up the Walls of the World", []string{"aliens"}, "1978-01-01"}); err != nil {
		return "", err
	}
	if err := rename(ctx, client, 8, name); err != nil {
		return "", err
	}
	var lines []string
	for _, name := range []string{penName, name} {
		titles, err := titlesBy(ctx, client, name)
		if err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprintf("%s: %q", name, titles))
	}
	return strings.Join(lines, "\n"), nil
}

func main() {
	log.SetFlags(0)
	addrs := strings.Split(cmp.Or(os.Getenv("LOCKSTEP_ADDR"), "127.0.0.1:7400"), ",")
	result, err := run(context.Background(), addrs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
}

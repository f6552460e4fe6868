package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/tx"
)

type book struct {
	BookID int
	Title  string
	Author string
	Year   int
}

var (
	dune    = book{1, "Dune", "Frank Herbert", 1965}
	solaris = book{2, "Solaris", "Stanisław Lem", 1961}
	kindred = book{3, "Kindred", "Octavia E. Butler", 1979}
)

func titlesOf(books []book) (titles []string) {
	for _, b := range books {
		titles = append(titles, b.Title)
	}
	slices.Sort(titles)
	return titles
}

// library keeps each book in three tables, one for each way to look it up.
type library struct {
	store participant.Participant
	// The names start with a random prefix, so that they are nobody else's.
	books, byAuthor, byYear string
}

func newLibrary(store participant.Participant) *library {
	books := fmt.Sprintf("demo_%06x_books", rand.N(1<<24))
	return &library{store, books, books + "_by_author", books + "_by_year"}
}

func (l *library) tables() []string { return []string{l.books, l.byAuthor, l.byYear} }

func (l *library) ddl() string {
	return fmt.Sprintf(`
		CREATE TABLE %[1]s (%[4]s, PRIMARY KEY (book_id));
		CREATE TABLE %[2]s (%[4]s, PRIMARY KEY (author, book_id));
		CREATE TABLE %[3]s (%[4]s, PRIMARY KEY (year, book_id));`,
		l.books, l.byAuthor, l.byYear, "book_id int, title text, author text, year int")
}

func (l *library) add(t *tx.Tx, b book) {
	t.Insert(storeName+"."+l.books, b)
	t.Put(storeName+"."+l.byAuthor, b)
	t.Put(storeName+"."+l.byYear, b)
}

// titles reads a table straight from the store, past the coordinator and its locks.
func (l *library) titles(ctx context.Context, name string) (titles []string, err error) {
	description, err := l.store.Describe(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(description.Tables, func(t schema.Table) bool { return t.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("table %s is gone", name)
	}
	table := &description.Tables[i]
	page := l.store.Read(ctx, []participant.Span{{Table: name, Version: table.Version, Limit: limits.PageRows}})[0]
	for _, row := range page.Rows {
		titles = append(titles, string(row[table.Index("title")]))
	}
	slices.Sort(titles)
	return titles, page.Err
}

store: local
entities:
  Author: {key: [id], attributes: [name]}
  Reader: {key: [id], attributes: [email], unique: [[email]]}
  Book:   {key: [id], attributes: [title, tags, published]}
relationships:
  Writes:  {from: Author, to: Book, cardinality: one-to-many, on_delete: cascade}
  Rates:   {from: Reader, to: Book, cardinality: many-to-many, attributes: [stars]}
  Follows: {from: Reader, to: Reader, cardinality: many-to-many}
tables:
  authors:
    rows: Author
    columns: {author_id: Author.id, name: Author.name}
  books:
    rows: Book
    optional: [Writes]
    source: true
    columns:
      book_id: Book.id
      title: Book.title
      tags: Book.tags
      published: Book.published
      author_id: Author.id
      author_name: Author.name
  books_by_author_name:
    rows: [Writes]
    columns: {author_name: Author.name, book_id: Book.id, title: Book.title}
  books_by_tag:
    rows: Book
    columns: {tag: each(Book.tags), year: year(Book.published), book_id: Book.id, title: Book.title}
  readers:
    rows: Reader
    columns: {reader_id: Reader.id, email: Reader.email}
  ratings:
    rows: [Rates]
    columns: {book_id: Book.id, votes: count(), stars: sum(Rates.stars)}
  feed:
    rows: [fan Follows star, star Rates Book]
    columns: {reader_id: fan.id, rated_by: star.id, book_id: Book.id, title: Book.title, stars: Rates.stars}

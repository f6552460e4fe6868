store: paper
entities:
  Author: {key: [id], attributes: [name: text]}
  Book:   {key: [id], attributes: [title]}
relationships:
  Writes: {from: Author, to: Book, cardinality: one-to-many}
tables:
  books:
    rows: Book
    columns: {book_id: Book.id, title: Book.title}
  books_by_author:
    rows: [Writes]
    columns: {author_id: Author.id, book_id: Book.id, title: Book.title}

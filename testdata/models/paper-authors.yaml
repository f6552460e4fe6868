store: paper
entities:
  Author: {key: [id], attributes: [name]}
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
  authors:
    rows: Author
    columns: {author_id: Author.id, name: Author.name}
  books_by_author_name:
    rows: [Writes]
    columns: {author_name: Author.name, book_id: Book.id, title: Book.title}

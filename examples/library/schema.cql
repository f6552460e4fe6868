-- One table for each question that the library is asked.

CREATE TABLE authors (author_id int PRIMARY KEY, name text);

CREATE TABLE books (
    book_id int PRIMARY KEY, title text, tags set<text>, published date,
    author_id int, author_name text
);

CREATE TABLE books_by_author_name (
    author_name text, book_id int, title text,
    PRIMARY KEY (author_name, book_id)
);

CREATE TABLE books_by_tag (
    tag text, year int, book_id int, title text,
    PRIMARY KEY (tag, year, book_id)
);

CREATE TABLE readers (reader_id int PRIMARY KEY, email text);

CREATE TABLE ratings (book_id int PRIMARY KEY, votes bigint, stars bigint);

-- What the people whom a reader follows have rated.
CREATE TABLE feed (
    reader_id int, rated_by int, book_id int, title text, stars int,
    PRIMARY KEY (reader_id, rated_by, book_id)
);

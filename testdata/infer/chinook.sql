-- The keys of Luis Rocha's Chinook, with fewer columns for people. The last four tables are not in it.
CREATE TABLE artist (artist_id int PRIMARY KEY, name varchar(120));
CREATE TABLE album (album_id int PRIMARY KEY, title varchar(160) NOT NULL, artist_id int NOT NULL REFERENCES artist (artist_id));
CREATE TABLE genre (genre_id int PRIMARY KEY, name varchar(120));
CREATE TABLE media_type (media_type_id int PRIMARY KEY, name varchar(120));
CREATE TABLE track (
    track_id int PRIMARY KEY, name varchar(200) NOT NULL, album_id int REFERENCES album (album_id),
    media_type_id int NOT NULL REFERENCES media_type (media_type_id), genre_id int REFERENCES genre (genre_id),
    composer varchar(220), milliseconds int NOT NULL, bytes int, unit_price numeric(10, 2) NOT NULL);
CREATE TABLE playlist (playlist_id int PRIMARY KEY, name varchar(120));
CREATE TABLE playlist_track (
    playlist_id int REFERENCES playlist (playlist_id), track_id int REFERENCES track (track_id), PRIMARY KEY (playlist_id, track_id));
CREATE TABLE employee (employee_id int PRIMARY KEY, last_name varchar(20) NOT NULL, reports_to int REFERENCES employee (employee_id));
CREATE TABLE customer (
    customer_id int PRIMARY KEY, last_name varchar(20) NOT NULL, email varchar(60) NOT NULL UNIQUE,
    support_rep_id int REFERENCES employee (employee_id));
CREATE TABLE invoice (
    invoice_id int PRIMARY KEY, customer_id int NOT NULL REFERENCES customer (customer_id), invoice_date date NOT NULL,
    billing_address varchar(70), billing_city varchar(40), billing_state varchar(40), billing_country varchar(40),
    billing_postal_code varchar(10), total numeric(10, 2) NOT NULL);
CREATE TABLE invoice_line (
    invoice_line_id int PRIMARY KEY, invoice_id int NOT NULL REFERENCES invoice (invoice_id),
    track_id int NOT NULL REFERENCES track (track_id), unit_price numeric(10, 2) NOT NULL, quantity int NOT NULL);

CREATE TABLE badge (
    id int PRIMARY KEY, holder int UNIQUE REFERENCES employee (employee_id) ON DELETE CASCADE,
    issued date NOT NULL DEFAULT '2020-01-01', twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TABLE lyrics (track_id int PRIMARY KEY REFERENCES track (track_id), name varchar(200), words text);
CREATE TABLE refund (id int PRIMARY KEY, customer_id int REFERENCES customer (customer_id), customer_email varchar(60));
CREATE TABLE audit (message text);

-- The catalogue of Chinook, with the artist's name copied into each list of tracks.
CREATE TABLE artists (artist_id int PRIMARY KEY, name text);
CREATE TABLE albums (album_id int PRIMARY KEY, title text, artist_id int);
CREATE TABLE genres (genre_id int PRIMARY KEY, name text);
CREATE TABLE playlists (playlist_id int PRIMARY KEY, name text);
CREATE TABLE tracks (
    track_id int PRIMARY KEY, name text, composer text, milliseconds int, unit_price decimal, album_id int, genre_id int);

CREATE TABLE tracks_by_album (
    album_id int, track_id int, name text, artist_name text, album_title text STATIC,
    PRIMARY KEY (album_id, track_id));
CREATE TABLE tracks_by_artist (
    artist_id int, album_id int, track_id int, name text, artist_name text,
    PRIMARY KEY (artist_id, album_id, track_id));
-- Here the name is in the key, so a rename moves rows.
CREATE TABLE tracks_by_genre (
    genre_id int, artist_name text, track_id int, name text,
    PRIMARY KEY (genre_id, artist_name, track_id));
CREATE TABLE tracks_by_playlist (
    playlist_id int, track_id int, name text, artist_name text,
    PRIMARY KEY (playlist_id, track_id));

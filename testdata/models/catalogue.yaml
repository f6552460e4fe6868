store: music
entities:
  Artist:   {key: [id], attributes: [name]}
  Album:    {key: [id], attributes: [title]}
  Genre:    {key: [id], attributes: [name]}
  Playlist: {key: [id], attributes: [name]}
  Track:    {key: [id], attributes: [name, composer, milliseconds, unit_price]}
relationships:
  Records:    {from: Artist, to: Album, cardinality: one-to-many, required: true}
  Holds:      {from: Album, to: Track, cardinality: one-to-many, required: true, on_delete: cascade}
  Classifies: {from: Genre, to: Track, cardinality: one-to-many, on_delete: unlink}
  Lists:      {from: Playlist, to: Track, cardinality: many-to-many}
tables:
  artists:
    rows: Artist
    columns: {artist_id: Artist.id, name: Artist.name}
  albums:
    rows: [Records]
    columns: {album_id: Album.id, title: Album.title, artist_id: Artist.id}
  genres:
    rows: Genre
    columns: {genre_id: Genre.id, name: Genre.name}
  playlists:
    rows: Playlist
    columns: {playlist_id: Playlist.id, name: Playlist.name}
  tracks:
    rows: [Holds]
    optional: [Classifies]
    columns:
      track_id: Track.id
      name: Track.name
      composer: Track.composer
      milliseconds: Track.milliseconds
      unit_price: Track.unit_price
      album_id: Album.id
      genre_id: Genre.id
  tracks_by_album:
    rows: [Records, Holds]
    columns: {album_id: Album.id, track_id: Track.id, name: Track.name, artist_name: Artist.name, album_title: Album.title}
  tracks_by_artist:
    rows: [Records, Holds]
    columns: {artist_id: Artist.id, album_id: Album.id, track_id: Track.id, name: Track.name, artist_name: Artist.name}
  tracks_by_genre:
    rows: [Records, Holds, Classifies]
    columns: {genre_id: Genre.id, artist_name: Artist.name, track_id: Track.id, name: Track.name}
  tracks_by_playlist:
    rows: [Records, Holds, Lists]
    columns: {playlist_id: Playlist.id, track_id: Track.id, name: Track.name, artist_name: Artist.name}

# A draft, from the keys, names and types of the tables. No row was read.
# Review each guess before you apply it: a repair makes the rows agree with the model, right or wrong.
store: local
entities:
  Album:       {key: [id], attributes: [title], required: [title]}  # guess: from the name and key of album
  Artist:      {key: [id], attributes: [name]}  # guess: from the name and key of artist
  Badge:       {key: [id], attributes: [issued]}  # guess: from the name and key of badge
  # guess: from the name and key of customer
  Customer:    {key: [id], attributes: [last_name, email], unique: [[email]], required: [last_name, email]}
  Employee:    {key: [id], attributes: [last_name], required: [last_name]}  # guess: from the name and key of employee
  Genre:       {key: [id], attributes: [name]}  # guess: from the name and key of genre
  Invoice:  # guess: from the name and key of invoice
    key: [id]
    attributes: [date, billing_address, billing_city, billing_state, billing_country, billing_postal_code, total]
    required: [date, total]
  # guess: from the name and key of invoice_line
  InvoiceLine: {key: [id], attributes: [unit_price, quantity], required: [unit_price, quantity]}
  # guess: lyrics seems to copy nothing, so each of its rows is one
  Lyric:       {key: [track_id], attributes: [name, words]}
  MediaType:   {key: [id], attributes: [name]}  # guess: from the name and key of media_type
  Playlist:    {key: [id], attributes: [name]}  # guess: from the name and key of playlist
  Refund:      {key: [id]}  # guess: from the name and key of refund
  Track:  # guess: from the name and key of track
    key: [id]
    attributes: [name, composer, milliseconds, bytes, unit_price]
    required: [name, milliseconds, unit_price]
relationships:
  AlbumHasTrack:            {from: Album, to: Track, cardinality: one-to-many}
  ArtistHasAlbum:           {from: Artist, to: Album, cardinality: one-to-many, required: true}
  CustomerHasInvoice:       {from: Customer, to: Invoice, cardinality: one-to-many, required: true}
  CustomerHasRefund:        {from: Customer, to: Refund, cardinality: one-to-many}
  GenreHasTrack:            {from: Genre, to: Track, cardinality: one-to-many}
  # guess: deleting is restricted, but the foreign key on badge.holder has an action: add on_delete to match it
  HolderEmployeeHasBadge:   {from: Employee, to: Badge, cardinality: one-to-one}
  InvoiceHasInvoiceLine:    {from: Invoice, to: InvoiceLine, cardinality: one-to-many, required: true}
  MediaTypeHasTrack:        {from: MediaType, to: Track, cardinality: one-to-many, required: true}
  PlaylistTrack:            {from: Playlist, to: Track, cardinality: many-to-many}
  ReportsToEmployeeHasEmployee: {from: Employee, to: Employee, cardinality: one-to-many}
  SupportRepEmployeeHasCustomer: {from: Employee, to: Customer, cardinality: one-to-many}
  TrackHasInvoiceLine:      {from: Track, to: InvoiceLine, cardinality: one-to-many, required: true}
tables:
  album:
    rows: [ArtistHasAlbum]
    source: true  # guess: keyed by the key of Album, and named for it; a repair overwrites other copies with it
    columns: {album_id: Album.id, title: Album.title, artist_id: Artist.id}
  artist:
    rows: Artist
    source: true  # guess: keyed by the key of Artist, and named for it; a repair overwrites other copies with it
    columns: {artist_id: Artist.id, name: Artist.name}
  badge:
    rows: Badge
    optional: [HolderEmployeeHasBadge]
    source: true  # guess: keyed by the key of Badge, and named for it; a repair overwrites other copies with it
    columns: {id: Badge.id, holder: Employee.id, issued: Badge.issued}
  customer:
    rows: Customer
    optional: [SupportRepEmployeeHasCustomer]
    source: true  # guess: keyed by the key of Customer, and named for it; a repair overwrites other copies with it
    columns:
      customer_id: Customer.id
      last_name: Customer.last_name
      email: Customer.email
      support_rep_id: Employee.id
  employee:
    rows: Employee
    optional: [reports_to ReportsToEmployeeHasEmployee Employee]
    source: true  # guess: keyed by the key of Employee, and named for it; a repair overwrites other copies with it
    columns: {employee_id: Employee.id, last_name: Employee.last_name, reports_to: reports_to.id}
  genre:
    rows: Genre
    source: true  # guess: keyed by the key of Genre, and named for it; a repair overwrites other copies with it
    columns: {genre_id: Genre.id, name: Genre.name}
  invoice:
    rows: [CustomerHasInvoice]
    source: true  # guess: keyed by the key of Invoice, and named for it; a repair overwrites other copies with it
    columns:
      invoice_id: Invoice.id
      customer_id: Customer.id
      invoice_date: Invoice.date
      billing_address: Invoice.billing_address
      billing_city: Invoice.billing_city
      billing_state: Invoice.billing_state
      billing_country: Invoice.billing_country
      billing_postal_code: Invoice.billing_postal_code
      total: Invoice.total
  invoice_line:
    rows: [InvoiceHasInvoiceLine, TrackHasInvoiceLine]
    source: true  # guess: keyed by the key of InvoiceLine, and named for it; a repair overwrites other copies with it
    columns:
      invoice_line_id: InvoiceLine.id
      invoice_id: Invoice.id
      track_id: Track.id
      unit_price: InvoiceLine.unit_price
      quantity: InvoiceLine.quantity
  lyrics:
    rows: Lyric
    columns: {track_id: Lyric.track_id, name: Lyric.name, words: Lyric.words}
  media_type:
    rows: MediaType
    source: true  # guess: keyed by the key of MediaType, and named for it; a repair overwrites other copies with it
    columns: {media_type_id: MediaType.id, name: MediaType.name}
  playlist:
    rows: Playlist
    source: true  # guess: keyed by the key of Playlist, and named for it; a repair overwrites other copies with it
    columns: {playlist_id: Playlist.id, name: Playlist.name}
  playlist_track:
    rows: [PlaylistTrack]
    columns: {playlist_id: Playlist.id, track_id: Track.id}
  refund:
    rows: Refund
    optional: [CustomerHasRefund]
    source: true  # guess: keyed by the key of Refund, and named for it; a repair overwrites other copies with it
    columns:
      id: Refund.id
      customer_id: Customer.id
      customer_email: Customer.email  # guess: a copy that follows the Customer, by its name
  track:
    rows: [MediaTypeHasTrack]
    optional: [AlbumHasTrack, GenreHasTrack]
    source: true  # guess: keyed by the key of Track, and named for it; a repair overwrites other copies with it
    columns:
      track_id: Track.id
      name: Track.name
      album_id: Album.id
      media_type_id: MediaType.id
      genre_id: Genre.id
      composer: Track.composer
      milliseconds: Track.milliseconds
      bytes: Track.bytes
      unit_price: Track.unit_price

# Not explained, and left to the application:
#   audit: it has no primary key
#   badge.twice: only the store writes it

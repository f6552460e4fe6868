# A model for the published reservation keyspace of "Cassandra: The Definitive Guide".
# It is model-labelled: a language model wrote it, and no person has checked it.
# Cassandra keeps the materialized view reservations_by_confirmation.
store: reservation
entities:
  Guest:
    key: [id]
    attributes: [first_name, last_name, title, emails, phone_numbers, addresses, confirm_number]
  Reservation:
    key: [confirm_number]
    attributes: [hotel_id, start_date, end_date, room_number]
    unique: [[hotel_id, start_date, room_number]]
    required: [hotel_id, start_date, room_number]
relationships:
  Holds: {from: Guest, to: Reservation, cardinality: one-to-many, required: true}
tables:
  guests:
    rows: Guest
    source: true
    columns:
      guest_id: Guest.id
      first_name: Guest.first_name
      last_name: Guest.last_name
      title: Guest.title
      emails: Guest.emails
      phone_numbers: Guest.phone_numbers
      addresses: Guest.addresses
      confirm_number: Guest.confirm_number
  reservations_by_hotel_date:
    rows: [Holds]
    source: true
    columns:
      hotel_id: Reservation.hotel_id
      start_date: Reservation.start_date
      room_number: Reservation.room_number
      end_date: Reservation.end_date
      confirm_number: Reservation.confirm_number
      guest_id: Guest.id
  # Two stays in one hotel under one last name have the same key here, so the
  # other columns are left to the application.
  reservations_by_guest:
    rows: [Holds]
    distinct: true
    columns: {guest_last_name: Guest.last_name, hotel_id: Reservation.hotel_id}

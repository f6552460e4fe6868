# A model for the published hotel keyspace of "Cassandra: The Definitive Guide".
# It is model-labelled: a language model wrote it, and no person has checked it.
store: hotel
entities:
  Hotel: {key: [id], attributes: [name, phone, address, pois]} # no view can gather Near into a set
  PointOfInterest: {key: [name], attributes: [description]}
  Room: {key: [hotel_id, number]}
  Amenity: {key: [name], attributes: [description]}
  Availability: {key: [hotel_id, date, room_number], attributes: [is_available]}
relationships:
  Near:   {from: Hotel, to: PointOfInterest, cardinality: many-to-many}
  Offers: {from: Room, to: Amenity, cardinality: many-to-many}
tables:
  hotels:
    rows: Hotel
    source: true
    columns: {id: Hotel.id, name: Hotel.name, phone: Hotel.phone, address: Hotel.address, pois: Hotel.pois}
  hotels_by_poi:
    rows: [Near]
    columns:
      poi_name: PointOfInterest.name
      hotel_id: Hotel.id
      name: Hotel.name
      phone: Hotel.phone
      address: Hotel.address
  pois_by_hotel:
    rows: [Near]
    source: true
    columns: {hotel_id: Hotel.id, poi_name: PointOfInterest.name, description: PointOfInterest.description}
  available_rooms_by_hotel_date:
    rows: Availability
    columns:
      hotel_id: Availability.hotel_id
      date: Availability.date
      room_number: Availability.room_number
      is_available: Availability.is_available
  amenities_by_room:
    rows: [Offers]
    columns:
      hotel_id: Room.hotel_id
      room_number: Room.number
      amenity_name: Amenity.name
      description: Amenity.description

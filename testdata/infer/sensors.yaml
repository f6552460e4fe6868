# A draft, from the keys, names and types of the tables. No row was read.
# Review each guess before you apply it: a repair makes the rows agree with the model, right or wrong.
store: local
entities:
  # guess: readings_by_sensor seems to copy nothing, so each of its rows is one
  Reading: {key: [sensor_id, day, at], attributes: [value]}
  Sensor:  {key: [id], attributes: [installed, status]}  # guess: from the name and key of sensors
  Site:    {key: [name], attributes: [region]}  # guess: from the name and key of sites
  # guess: uptime seems to copy nothing, so each of its rows is one
  Uptime:  {key: [sensor_id, year], attributes: [seconds]}
relationships:
  SiteHasSensor: {from: Site, to: Sensor, cardinality: one-to-many}  # guess: sensors.site_name names one Site
  SiteReading:   {from: Site, to: Reading, cardinality: many-to-many}  # guess: the key of readings_by_site names both
tables:
  readings_by_sensor:
    rows: Reading
    columns: {sensor_id: Reading.sensor_id, day: Reading.day, at: Reading.at, value: Reading.value}
  readings_by_site:
    rows: [SiteReading]  # guess: its key names both ends, so it has every link
    columns:
      site_name: Site.name
      day: Reading.day
      at: Reading.at
      sensor_id: Reading.sensor_id
      value: Reading.value
  sensors:
    rows: Sensor
    optional: [SiteHasSensor]
    source: true  # guess: keyed by the key of Sensor, and named for it; a repair overwrites other copies with it
    columns: {sensor_id: Sensor.id, installed: Sensor.installed, site_name: Site.name, status: Sensor.status}
  sensors_by_site:
    rows: [SiteHasSensor]  # guess: its name and columns fit Sensor, so it copies every one
    columns: {site_name: Site.name, sensor_id: Sensor.id, site_region: Site.region, status: Sensor.status}
  sites:
    rows: Site
    source: true  # guess: keyed by the key of Site, and named for it; a repair overwrites other copies with it
    columns: {site_name: Site.name, region: Site.region}
  uptime:
    rows: Uptime
    columns: {sensor_id: Uptime.sensor_id, year: Uptime.year, seconds: Uptime.seconds}

# Not explained, and left to the application:
#   readings_per_day: it holds totals, and its key is not that of one entity
#   sensors_by_day: nothing explains day, which is in its key

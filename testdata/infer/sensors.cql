CREATE TABLE sites (site_name text PRIMARY KEY, region text);
CREATE TABLE sensors (sensor_id text PRIMARY KEY, site_name text, status text, installed timestamp);
CREATE TABLE sensors_by_site (site_name text, sensor_id text, status text, site_region text STATIC, PRIMARY KEY (site_name, sensor_id));
CREATE TABLE readings_by_sensor (sensor_id text, day date, at timestamp, value double, PRIMARY KEY ((sensor_id, day), at));
CREATE TABLE readings_by_site (
    site_name text, day date, at timestamp, sensor_id text, value double, PRIMARY KEY ((site_name, day), at, sensor_id));

-- A sensor has many rows in each of these, whatever their names suggest.
CREATE TABLE sensors_by_day (day date, sensor_id text, status text, PRIMARY KEY (day, sensor_id));
CREATE TABLE uptime (sensor_id text, year int, seconds int, PRIMARY KEY (sensor_id, year));
CREATE TABLE readings_per_day (sensor_id text, day date, n counter, PRIMARY KEY (sensor_id, day));

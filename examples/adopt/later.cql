-- A query table that the application wants later on.
CREATE TABLE voyages_by_flag (flag text, voyage_id int, ship_name text, PRIMARY KEY (flag, voyage_id));

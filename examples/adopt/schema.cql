-- A fleet whose application has always written each copy itself.
CREATE TABLE ships (ship_id int PRIMARY KEY, name text, flag text, tonnage int);
CREATE TABLE ships_by_flag (flag text, ship_id int, name text, PRIMARY KEY (flag, ship_id));
CREATE TABLE voyages (voyage_id int PRIMARY KEY, ship_id int, ship_name text, cargo text);

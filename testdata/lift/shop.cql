CREATE TABLE customers (id int PRIMARY KEY, email text, name text, points int, note text);
CREATE TABLE customers_by_email (email text PRIMARY KEY, name text, points int);
CREATE TABLE orders (id int PRIMARY KEY, cents int, extras map<text, int>);
CREATE TABLE orders_by_customer (
    customer int, id int, name text STATIC, spent bigint STATIC, memo text STATIC, cents int, note text,
    PRIMARY KEY (customer, id)
);
CREATE TABLE orders_by_extra (extra text, id int, PRIMARY KEY (extra, id));
CREATE TABLE recent_orders (id int PRIMARY KEY, cents int) WITH default_time_to_live = 600;
CREATE TABLE search (kind text, id int, label text, cents int, PRIMARY KEY (kind, id));
CREATE TABLE activity (id int PRIMARY KEY, things bigint);
CREATE TABLE regulars (id int PRIMARY KEY, name text, orders bigint);

CREATE TABLE customers (customer_id uuid PRIMARY KEY, name text, email text, created_at timestamp);
CREATE TABLE customers_by_email (email text PRIMARY KEY, customer_id uuid, name text);
CREATE TABLE products (sku text PRIMARY KEY, name text, price decimal, categories set<text>);
CREATE TABLE products_by_category (category text, sku text, name text, price decimal, PRIMARY KEY (category, sku));
CREATE TABLE orders (order_id uuid PRIMARY KEY, customer_id uuid, status text, total decimal, placed_at timestamp);
CREATE TABLE orders_by_customer (
    customer_id uuid, placed_at timestamp, order_id uuid, status text, total decimal, customer_name text STATIC,
    PRIMARY KEY (customer_id, placed_at, order_id));
CREATE TABLE orders_by_status (status text, day date, placed_at timestamp, order_id uuid, PRIMARY KEY ((status, day), placed_at, order_id));
CREATE TABLE order_counts (customer_id uuid PRIMARY KEY, order_count counter);

-- The prices here are those that were paid, and must not follow the product's.
CREATE TABLE order_items (order_id uuid, sku text, quantity int, price decimal, PRIMARY KEY (order_id, sku));
CREATE TABLE returns (return_id uuid PRIMARY KEY, sku text, product_name text, product_price decimal);

-- Each of these has only some of the orders, or old values of them. None is a copy.
CREATE TABLE archived_orders (order_id uuid PRIMARY KEY, status text, total decimal);
CREATE TABLE open_orders_by_status (status text, order_id uuid, total decimal, PRIMARY KEY (status, order_id));
CREATE TABLE order_history (order_id uuid, changed_at timestamp, status text, PRIMARY KEY (order_id, changed_at));
CREATE TABLE orders_by_total (total decimal, order_id uuid, PRIMARY KEY (total, order_id)) WITH default_time_to_live = 86400;

-- Nothing says how these are computed.
CREATE TABLE orders_by_bucket (bucket int, order_id uuid, status text, PRIMARY KEY (bucket, order_id));
CREATE TABLE stock (sku text PRIMARY KEY, on_hand int, reserved int);

CREATE MATERIALIZED VIEW customers_by_name AS SELECT * FROM customers
    WHERE name IS NOT NULL AND customer_id IS NOT NULL PRIMARY KEY (name, customer_id);
CREATE TABLE lockstep_order_by_id (id uuid PRIMARY KEY);

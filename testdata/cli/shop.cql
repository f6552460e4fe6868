CREATE TABLE invoice (
    invoice_id   int PRIMARY KEY,
    customer_id  int,
    invoice_date date,
    total        decimal
);

CREATE TABLE invoice_line (
    invoice_id int,
    line       int,
    item       text,
    PRIMARY KEY (invoice_id, line)
);

-- Money is in cents. Each account's entries add up to its balance.

CREATE TABLE accounts (
    id      int PRIMARY KEY,
    owner   text,
    balance bigint
);

-- ENTRIES is a reserved word in CQL, hence the quotes.
CREATE TABLE "entries" (
    account   int,
    at        timestamp,
    reference text,
    amount    bigint,
    PRIMARY KEY (account, at, reference)
);

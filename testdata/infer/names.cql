CREATE TABLE "UserAccounts" ("userAccountId" int PRIMARY KEY, "null" text, "a: b # c" text, "1" int, "größe" int, "名前" text, "it's ""x""" text);
CREATE TABLE "UserAccountsBySize" ("größe" int, "userAccountId" int, "名前" text, PRIMARY KEY ("größe", "userAccountId"));
CREATE TABLE "true" ("on" int PRIMARY KEY, "{x}" text);

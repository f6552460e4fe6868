# A draft, from the keys, names and types of the tables. No row was read.
# Review each guess before you apply it: a repair makes the rows agree with the model, right or wrong.
store: local
entities:
  "True":      {key: ["on"], attributes: [x]}  # guess: from the name and key of "true"
  # guess: from the name and key of UserAccounts
  UserAccount: {key: [id], attributes: [value1, a_b_c, groe, it_s_x, "null", value]}
tables:
  UserAccounts:
    rows: UserAccount
    source: true  # guess: keyed by the key of UserAccount, and named for it; a repair overwrites other copies with it
    columns:
      userAccountId: UserAccount.id
      "1": UserAccount.value1
      "a: b # c": UserAccount.a_b_c
      "größe": UserAccount.groe
      "it's \"x\"": UserAccount.it_s_x
      "null": UserAccount.null
      "名前": UserAccount.value
  "true":
    rows: "True"
    source: true  # guess: keyed by the key of True, and named for it; a repair overwrites other copies with it
    columns: {"on": True.on, "{x}": True.x}

# Not explained, and left to the application:
#   UserAccountsBySize: by the "size" in its name, it may not be a copy of every UserAccount

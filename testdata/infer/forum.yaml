# A draft, from the keys, names and types of the tables. No row was read.
# Review each guess before you apply it: a repair makes the rows agree with the model, right or wrong.
store: local
entities:
  Account:           {key: [id], attributes: [created_at, name]}  # guess: from the name and key of accounts
  AccountInvitation: {key: [code], attributes: [name]}  # guess: from the name and key of account_invitations
  Board:             {key: [id], attributes: [created_at, name]}  # guess: from the name and key of boards
  Friend:            {key: [id]}  # guess: no table is its own, but friends has friend_id
  Member:            {key: [username], attributes: [bio, joined]}  # guess: from the name and key of members
  Post:              {key: [id], attributes: [body, created_at]}  # guess: from the name and key of posts
  Reply:             {key: [id], attributes: [body]}  # guess: no table is its own, but replies_by_account has reply_id
  # guess: shares seems to copy nothing, so each of its rows is one
  Share:             {key: [account_id, shared_by, post_id]}
relationships:
  # guess: the key of friends names both
  AccountFriend:            {from: Account, to: Friend, cardinality: many-to-many}
  # guess: account_invitations.account_id names one Account
  AccountHasAccountInvitation: {from: Account, to: AccountInvitation, cardinality: one-to-many}
  # guess: boards.account_id names one Account
  AccountHasBoard:          {from: Account, to: Board, cardinality: one-to-many}
  # guess: posts.account_id names one Account
  AccountHasPost:           {from: Account, to: Post, cardinality: one-to-many}
  # guess: replies_by_post.account_id names one Account
  AccountHasReply:          {from: Account, to: Reply, cardinality: one-to-many}
  BoardHasPost:             {from: Board, to: Post, cardinality: one-to-many}  # guess: posts.board_id names one Board
  # guess: the key of followers names both
  Follower:                 {from: Account, to: Account, cardinality: many-to-many, attributes: [since]}
  # guess: the key of liked_posts_by_account names both
  Liked:                    {from: Account, to: Post, cardinality: many-to-many, attributes: [created_at]}
  ParentPostHasPost:        {from: Post, to: Post, cardinality: one-to-many}  # guess: posts.parent_id names one Post
  # guess: the key of pins names both
  Pin:                      {from: Board, to: Post, cardinality: many-to-many, attributes: [account_id]}
  # guess: replies_by_account.post_id names one Post
  PostHasReply:             {from: Post, to: Reply, cardinality: one-to-many}
  # guess: the key of timeline names both
  Timeline:                 {from: Account, to: Account, cardinality: many-to-many}
tables:
  account_invitations:
    rows: AccountInvitation
    optional: [AccountHasAccountInvitation]
    # guess: keyed by the key of AccountInvitation, and named for it; a repair overwrites other copies with it
    source: true
    columns: {code: AccountInvitation.code, account_id: Account.id, name: AccountInvitation.name}
  accounts:
    rows: Account
    source: true  # guess: keyed by the key of Account, and named for it; a repair overwrites other copies with it
    columns: {id: Account.id, created_at: Account.created_at, name: Account.name}
  boards:
    rows: Board
    optional: [AccountHasBoard]
    source: true  # guess: keyed by the key of Board, and named for it; a repair overwrites other copies with it
    columns: {id: Board.id, account_id: Account.id, created_at: Board.created_at, name: Board.name}
  followers:
    rows: [Account Follower follower_accounts]  # guess: its key names both ends, so it has every link
    columns:
      account_id: Account.id
      follower_account_id: follower_accounts.id
      since: Follower.since  # guess: it matches no attribute of either end
  friends:
    rows: [AccountFriend]  # guess: its key names both ends, so it has every link
    columns: {account_id: Account.id, friend_id: Friend.id}
  liked_posts_by_account:
    rows: [Liked]  # guess: its key names both ends, so it has every link
    columns: {account_id: Account.id, post_id: Post.id}
  likes_by_post:
    rows: [Liked]  # guess: its key names both ends, so it has every link
    columns:
      post_id: Post.id
      account_id: Account.id
      created_at: Liked.created_at  # guess: it matches no attribute of either end
  members:
    rows: Member
    source: true  # guess: keyed by the key of Member, and named for it; a repair overwrites other copies with it
    columns: {username: Member.username, bio: Member.bio, joined: Member.joined}
  pins:
    rows: [Pin]  # guess: its key names both ends, so it has every link
    columns:
      board_id: Board.id
      post_id: Post.id
      account_id: Pin.account_id  # guess: it matches no attribute of either end
  post_stats:
    rows: [Liked]  # guess: its columns are named as totals of these links
    columns: {post_id: Post.id, like_count: count()}
  posts:
    rows: Post
    optional: [AccountHasPost, BoardHasPost, parent ParentPostHasPost Post]
    source: true  # guess: keyed by the key of Post, and named for it; a repair overwrites other copies with it
    columns:
      id: Post.id
      account_id: Account.id
      board_id: Board.id
      body: Post.body
      created_at: Post.created_at
      parent_id: parent.id
  posts_by_board:
    rows: [BoardHasPost]  # guess: its name and columns fit Post, so it copies every one
    optional: [AccountHasPost]
    columns:
      board_id: Board.id
      post_id: Post.id
      account_id: Account.id
      account_name: Account.name  # guess: a copy that follows the Account, by its name
      body: Post.body
  replies_by_account:
    rows: [AccountHasReply]  # guess: its name and columns fit Reply, so it copies every one
    optional: [PostHasReply]
    columns: {account_id: Account.id, reply_id: Reply.id, body: Reply.body, post_id: Post.id}
  replies_by_post:
    rows: [PostHasReply]  # guess: its name and columns fit Reply, so it copies every one
    optional: [AccountHasReply]
    columns: {post_id: Post.id, reply_id: Reply.id, account_id: Account.id, body: Reply.body}
  shares:
    rows: Share
    columns: {account_id: Share.account_id, shared_by: Share.shared_by, post_id: Share.post_id}
  timeline:
    # guess: another table records "liked", so this one passes on every such link
    rows: [Account Timeline liked_by, liked_by Liked Post]
    columns:
      account_id: Account.id
      liked_by: liked_by.id  # guess: another Account, by its name and type
      post_id: Post.id
      body: Post.body  # guess: a copy that follows the Post, by its name

# Not explained, and left to the application:
#   post_stats.impressions: it is no total of the links of Liked
#   sessions: its rows expire, so it may hold only some of what it lists

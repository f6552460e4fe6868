CREATE TABLE members (username text PRIMARY KEY, bio text, joined timestamp);
CREATE TABLE accounts (id uuid PRIMARY KEY, name text, created_at timestamp);
CREATE TABLE boards (id uuid PRIMARY KEY, name text, account_id uuid, created_at timestamp);
CREATE TABLE posts (id timeuuid PRIMARY KEY, board_id uuid, account_id uuid, parent_id timeuuid, body text, created_at timestamp);
CREATE TABLE posts_by_board (board_id uuid, post_id timeuuid, account_id uuid, account_name text, body text, PRIMARY KEY (board_id, post_id));

-- The account of a reply is not that of its post.
CREATE TABLE replies_by_post (post_id timeuuid, reply_id timeuuid, account_id uuid, body text, PRIMARY KEY (post_id, reply_id));
CREATE TABLE replies_by_account (account_id uuid, reply_id timeuuid, post_id timeuuid, body text, PRIMARY KEY (account_id, reply_id));

-- A like has a time of its own.
CREATE TABLE likes_by_post (post_id timeuuid, account_id uuid, created_at timestamp, PRIMARY KEY (post_id, account_id));
CREATE TABLE liked_posts_by_account (account_id uuid, post_id timeuuid, PRIMARY KEY (account_id, post_id));
CREATE TABLE post_stats (post_id timeuuid PRIMARY KEY, like_count counter, impressions counter);
CREATE TABLE timeline (account_id uuid, liked_by uuid, post_id timeuuid, body text, PRIMARY KEY (account_id, liked_by, post_id));

-- To share one post with someone is not to share them all.
CREATE TABLE shares (account_id uuid, shared_by uuid, post_id timeuuid, PRIMARY KEY (account_id, shared_by, post_id));

-- The account may be that of the board, of the post, or neither.
CREATE TABLE pins (board_id uuid, post_id timeuuid, account_id uuid, PRIMARY KEY (board_id, post_id));

CREATE TABLE followers (account_id uuid, follower_account_id uuid, since timestamp, PRIMARY KEY (account_id, follower_account_id));

-- Two accounts may have the same friend.
CREATE TABLE friends (account_id uuid, friend_id uuid, PRIMARY KEY (account_id, friend_id));

CREATE TABLE sessions (secret text PRIMARY KEY, account_id uuid, created_at timestamp) WITH default_time_to_live = 3600;
CREATE TABLE account_invitations (code text PRIMARY KEY, account_id uuid, name text);

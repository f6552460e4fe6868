# A model for the published schema of KillrVideo for Cassandra 5.
# It is model-labelled: a language model wrote it, and no person has checked it.
# It leaves to the application the counters of logins and playbacks, and the logs
# moderation_audit, video_engagement and user_activity, which outlive what they record.
store: killrvideo
entities:
  User:
    key: [id]
    attributes: [firstname, lastname, email, password, created_date, account_status, account_locked, last_login_date,
      preference_vector, tag_preferences, category_preferences, preferences_updated]
    unique: [[email]]
    required: [email]
  Payment: {key: [id], attributes: [card_number, card_expiry, billing_address]}
  Video:
    key: [id]
    attributes: [name, description, location, location_type, preview_image_location, tags, added_date,
      content_features, content_rating, category, language]
    required: [added_date]
  Tag: {key: [name], attributes: [vector, related_tags, category]}
  Comment: {key: [id], attributes: [text, sentiment_score]}
  Flag: # of a video or of a comment, which no one relationship can say
    key: [content_id, id]
    attributes: [content_type, status, reason, review_date]
  YouTubeVideo:
    key: [source_id, id]
    attributes: [published_at, name, description, used, content_features]
    required: [published_at]
relationships:
  PaysWith: {from: User, to: Payment, cardinality: one-to-many, on_delete: cascade, required: true}
  Uploads:  {from: User, to: Video, cardinality: one-to-many, on_delete: cascade, required: true}
  Rates:    {from: User, to: Video, cardinality: many-to-many, attributes: [rating, date]}
  Posts:    {from: User, to: Comment, cardinality: one-to-many, on_delete: cascade, required: true}
  Receives: {from: Video, to: Comment, cardinality: one-to-many, on_delete: cascade, required: true}
  Reviews:  {from: User, to: Flag, cardinality: one-to-many, on_delete: unlink}
tables:
  users:
    rows: User
    source: true
    columns:
      userid: User.id
      created_date: User.created_date
      email: User.email
      firstname: User.firstname
      lastname: User.lastname
      account_status: User.account_status
      last_login_date: User.last_login_date
  user_credentials:
    rows: User
    columns: {email: User.email, password: User.password, userid: User.id, account_locked: User.account_locked}
  user_preferences:
    rows: User
    columns:
      userid: User.id
      preference_vector: User.preference_vector
      tag_preferences: User.tag_preferences
      category_preferences: User.category_preferences
      last_updated: User.preferences_updated
  payment_info:
    rows: [PaysWith]
    columns:
      userid: User.id
      payment_id: Payment.id
      card_number: Payment.card_number
      card_expiry: Payment.card_expiry
      billing_address: Payment.billing_address
  videos:
    rows: [Uploads]
    source: true
    columns:
      videoid: Video.id
      userid: User.id
      added_date: Video.added_date
      name: Video.name
      description: Video.description
      location: Video.location
      location_type: Video.location_type
      preview_image_location: Video.preview_image_location
      tags: Video.tags
      content_features: Video.content_features
      content_rating: Video.content_rating
      category: Video.category
      language: Video.language
  latest_videos:
    rows: [Uploads]
    columns:
      day: day(Video.added_date)
      added_date: Video.added_date
      videoid: Video.id
      userid: User.id
      name: Video.name
      preview_image_location: Video.preview_image_location
      content_rating: Video.content_rating
      category: Video.category
  tags:
    rows: Tag
    columns: {tag: Tag.name, tag_vector: Tag.vector, related_tags: Tag.related_tags, category: Tag.category}
  tag_counts:
    rows: Video
    columns: {tag: each(Video.tags), count: count()}
  comments:
    rows: [Receives, Posts]
    source: true
    columns:
      videoid: Video.id
      commentid: Comment.id
      userid: User.id
      comment: Comment.text
      sentiment_score: Comment.sentiment_score
  comments_by_user:
    rows: [Posts, Receives]
    columns:
      userid: User.id
      commentid: Comment.id
      videoid: Video.id
      comment: Comment.text
      sentiment_score: Comment.sentiment_score
  video_ratings:
    rows: [Rates]
    columns: {videoid: Video.id, rating_counter: count(), rating_total: sum(Rates.rating)}
  video_ratings_by_user:
    rows: [Rates]
    columns: {videoid: Video.id, userid: User.id, rating: Rates.rating, rating_date: Rates.date}
  content_moderation:
    rows: Flag
    optional: [Reviews]
    columns:
      contentid: Flag.content_id
      flagid: Flag.id
      content_type: Flag.content_type
      status: Flag.status
      flagged_reason: Flag.reason
      reviewer: User.id
      review_date: Flag.review_date
  youtube_videos:
    rows: YouTubeVideo
    columns:
      sourceid: YouTubeVideo.source_id
      published_at: YouTubeVideo.published_at
      youtube_video_id: YouTubeVideo.id
      name: YouTubeVideo.name
      description: YouTubeVideo.description
      used: YouTubeVideo.used
      content_features: YouTubeVideo.content_features

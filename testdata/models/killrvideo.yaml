# A model for the published schema of KillrVideo v3. It leaves the playback counter
# and the two recommendation tables to the application.
store: killrvideo
entities:
  User:
    key: [id]
    attributes: [firstname, lastname, email, password, created_date]
    unique: [[email]]
    required: [email]
  Video:
    key: [id]
    attributes: [name, description, location, location_type, preview_image_location, tags, added_date]
    required: [added_date]
  Comment: {key: [id], attributes: [text]}
relationships:
  Uploads:  {from: User, to: Video, cardinality: one-to-many, on_delete: cascade, required: true}
  Rates:    {from: User, to: Video, cardinality: many-to-many, attributes: [rating]}
  Posts:    {from: User, to: Comment, cardinality: one-to-many, on_delete: cascade, required: true}
  Receives: {from: Video, to: Comment, cardinality: one-to-many, on_delete: cascade, required: true}
tables:
  user_credentials:
    rows: User
    columns: {email: User.email, password: User.password, userid: User.id}
  users:
    rows: User
    source: true
    columns:
      userid: User.id
      firstname: User.firstname
      lastname: User.lastname
      email: User.email
      created_date: User.created_date
  videos:
    rows: [Uploads]
    source: true
    columns:
      videoid: Video.id
      userid: User.id
      added_date: Video.added_date
      name: Video.name
      preview_image_location: Video.preview_image_location
      description: Video.description
      location: Video.location
      location_type: Video.location_type
      tags: Video.tags
  user_videos:
    rows: [Uploads]
    columns:
      videoid: Video.id
      userid: User.id
      added_date: Video.added_date
      name: Video.name
      preview_image_location: Video.preview_image_location
  latest_videos:
    rows: [Uploads]
    columns:
      yyyymmdd: yyyymmdd(Video.added_date)
      videoid: Video.id
      userid: User.id
      added_date: Video.added_date
      name: Video.name
      preview_image_location: Video.preview_image_location
  videos_by_tag: # tagged_date is left to the application
    rows: [Uploads]
    columns:
      tag: each(Video.tags)
      videoid: Video.id
      userid: User.id
      added_date: Video.added_date
      name: Video.name
      preview_image_location: Video.preview_image_location
  tags_by_letter:
    rows: Video
    distinct: true
    columns: {first_letter: initial(each(Video.tags)), tag: each(Video.tags)}
  video_ratings:
    rows: [Rates]
    columns: {videoid: Video.id, rating_counter: count(), rating_total: sum(Rates.rating)}
  video_ratings_by_user:
    rows: [Rates]
    source: true
    columns: {videoid: Video.id, userid: User.id, rating: Rates.rating}
  comments_by_video:
    rows: [Receives, Posts]
    source: true
    columns: {videoid: Video.id, commentid: Comment.id, userid: User.id, comment: Comment.text}
  comments_by_user:
    rows: [Posts, Receives]
    columns: {userid: User.id, commentid: Comment.id, videoid: Video.id, comment: Comment.text}

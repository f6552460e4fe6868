store: paper
entities:
  Venue:    {key: [name, year], attributes: [country, homepage, topics]}
  Artifact: {key: [id], attributes: [title, authors, keywords]}
  User:     {key: [id], attributes: [name, email, areas_of_expertise]}
  Review:   {key: [id], attributes: [rating, title, body]}
relationships:
  Features: {from: Venue, to: Artifact, cardinality: one-to-many}
  Posts:    {from: User, to: Review, cardinality: one-to-many}
  Rates:    {from: Artifact, to: Review, cardinality: one-to-many}
  LikesA:   {from: User, to: Artifact, cardinality: many-to-many}
  LikesV:   {from: User, to: Venue, cardinality: many-to-many}
tables:
  artifacts:
    rows: Artifact
    optional: [Features]
    columns:
      artifact_id: Artifact.id
      title: Artifact.title
      authors: Artifact.authors
      keywords: Artifact.keywords
      venue_name: Venue.name
      year: Venue.year
  ratings_by_artifact:
    rows: [Rates]
    columns:
      artifact_id: Artifact.id
      num_ratings: count()
      sum_ratings: sum(Review.rating)
  artifacts_by_venue:
    rows: [Features]
    columns:
      artifact_id: Artifact.id
      title: Artifact.title
      authors: Artifact.authors
      keywords: Artifact.keywords
      venue_name: Venue.name
      year: Venue.year
  artifacts_by_author:
    rows: [Features]
    columns:
      author: each(Artifact.authors)
      artifact_id: Artifact.id
      title: Artifact.title
      authors: Artifact.authors
      keywords: Artifact.keywords
      venue_name: Venue.name
      year: Venue.year
  users_by_artifact:
    rows: [LikesA]
    columns:
      artifact_id: Artifact.id
      user_id: User.id
      name: User.name
      email: User.email
      areas_of_expertise: User.areas_of_expertise
  experts_by_artifact:
    rows: [LikesA]
    columns:
      artifact_id: Artifact.id
      area: each(User.areas_of_expertise)
      user_id: User.id
      name: User.name
      email: User.email
      areas_of_expertise: User.areas_of_expertise
  venues_by_user:
    rows: [LikesV]
    columns:
      user_id: User.id
      venue_name: Venue.name
      year: Venue.year
      country: Venue.country
      homepage: Venue.homepage
      topics: Venue.topics
  artifacts_by_user:
    rows: [LikesA, Features]
    columns:
      user_id: User.id
      artifact_id: Artifact.id
      title: Artifact.title
      authors: Artifact.authors
      keywords: Artifact.keywords
      venue_name: Venue.name
      year: Venue.year
  reviews_by_user:
    rows: [Posts, Rates]
    columns:
      user_id: User.id
      rating: Review.rating
      review_id: Review.id
      title: Review.title
      body: Review.body
      artifact_id: Artifact.id

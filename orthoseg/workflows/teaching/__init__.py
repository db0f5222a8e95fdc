"""Teaching the bundled model from a user's labels."""

"""Finding pictures, reading them and keeping their vectors."""

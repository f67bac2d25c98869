"""Finding things in pictures, and following them from one picture to the next."""

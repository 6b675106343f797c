"""Finding logged models and registered versions, and working across them."""

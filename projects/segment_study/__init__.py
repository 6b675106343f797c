"""How often the findings about segments are right."""

"""How often the 95% intervals hold the importance that unlimited rows would give."""

"""How often the alerts find a planted fault, and how often they fire on a healthy model."""

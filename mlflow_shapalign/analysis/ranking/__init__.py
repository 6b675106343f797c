"""How far the methods' rankings agree, and the setting and sample size that follow."""

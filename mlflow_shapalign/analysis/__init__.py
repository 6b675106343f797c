"""The analysis of one model: its statistics, and every judgement made from them."""

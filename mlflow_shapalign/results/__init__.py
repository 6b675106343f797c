"""What an analysis and a comparison hold. Their JSON is the stored format."""

"""What the features' views share: the `View`, chart style, tables and the player."""

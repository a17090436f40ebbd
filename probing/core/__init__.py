"""What every part agrees on: recipes and their keys, and the kinds of labels and scores."""

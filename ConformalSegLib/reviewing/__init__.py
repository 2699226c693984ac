"""What a reader does with a result: correct it, ask it a question, compare it with another, and sign it."""

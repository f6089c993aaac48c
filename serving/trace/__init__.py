"""What only operators may know: who an account is, and why a post is shown or not."""

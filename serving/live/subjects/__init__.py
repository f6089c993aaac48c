"""What a stream can follow: a home, a feed, or notifications."""

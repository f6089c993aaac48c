"""Mastodon's API statuses and exports.

They name an account by a server's own number, by URI and by address. Its id here is the address,
`name@host`, which is the one that all three can give.
"""

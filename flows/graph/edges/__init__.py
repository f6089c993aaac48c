"""What stands between accounts: follows, blocks, mutes, and blocks of whole lists."""

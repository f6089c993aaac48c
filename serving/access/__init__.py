"""Who is calling, what they may do, how often, and what policy keeps from them."""

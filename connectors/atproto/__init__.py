"""The AT Protocol, as a feed generator needs it: identities, their tokens, and their PDS."""

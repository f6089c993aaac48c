"""The analyzer that search and trends share: a text in, its tokens out.

`tokens` reads one text, and `batches` many at once. No token spans white space, so the tokens of a
text are those of its `split()` chunks, one after another.
"""

# Goes up whenever some text would give other tokens. Add it to the version of a projection that
# stores tokens, so that its state is built again.
ANALYZER_VERSION = 2

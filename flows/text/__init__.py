"""The analyzer that search and trends share: a text in, its tokens out.

    >>> [(it.kind.name, it.folded, it.spelling) for it in tokenize("Café #Fußball")]
    [('WORD', 'cafe', 'Café'), ('HASHTAG', '#fussball', '#Fußball')]

`tokenize` reads one text, and `locate` adds offsets. No token spans white space, so the tokens
of a text are those of its `split()` chunks, one after another. `batches` reads many texts at once.
"""

from flows.text.folding import fold, fold_word
from flows.text.links import fold_link, link_host
from flows.text.tokens import Kind, Token, locate, plain_tokens, tokenize, tokenize_chunk

# Goes up whenever some text would give other tokens. Add it to the version of a projection that
# stores tokens, so that its state is built again.
ANALYZER_VERSION = 1

__all__ = [
    "ANALYZER_VERSION",
    "Kind",
    "Token",
    "fold",
    "fold_link",
    "fold_word",
    "link_host",
    "locate",
    "plain_tokens",
    "tokenize",
    "tokenize_chunk",
]

"""Unordered lists of fixed-size items, in pages, so that a change costs the same at any length."""

from connectors.shard_store import ShardStore, Writes

_PAGE_ITEMS = 256


class PagedLists:
    """One list for each owner number. The caller keeps the lengths."""

    def __init__(self, store: ShardStore, prefix: bytes, item_bytes: int) -> None:
        self._store = store
        self._prefix = prefix
        self._item_bytes = item_bytes
        self._changed: dict[bytes, bytearray] = {}

    def _key(self, owner: int, page: int) -> bytes:
        return self._prefix + (owner << 32 | page).to_bytes(8)

    def _page_holding(self, owner: int, slot: int) -> bytearray:
        key = self._key(owner, slot // _PAGE_ITEMS)
        page = self._changed.get(key)
        if page is None:
            page = self._changed[key] = bytearray(self._store.get(key) or b"")
        return page

    def append(self, owner: int, length: int, item: bytes) -> None:
        self._page_holding(owner, length).extend(item)

    def remove(self, owner: int, length: int, slot: int) -> bytes | None:
        """Fills the slot with the last item, and gives that item if it moved."""
        last_page = self._page_holding(owner, length - 1)
        last = bytes(last_page[-self._item_bytes :])
        del last_page[-self._item_bytes :]
        if slot == length - 1:
            return None
        start = slot % _PAGE_ITEMS * self._item_bytes
        self._page_holding(owner, slot)[start : start + self._item_bytes] = last
        return last

    def read(self, owner: int, length: int) -> bytes:
        keys = [self._key(owner, page) for page in range(-(-length // _PAGE_ITEMS))]
        pages = zip(keys, self._store.get_many(keys), strict=True)
        return b"".join([self._changed.get(key, stored or b"") for key, stored in pages])

    def save(self, writes: Writes) -> None:
        for key, page in self._changed.items():
            if page:
                writes.put(key, bytes(page))
            else:
                writes.delete(key)
        self._changed.clear()

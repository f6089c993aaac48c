from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from flows.trends.ranking.board import Board


def test_boards_wait_for_their_shards_side_by_side_and_ask_once():
    both, asked = Barrier(2, timeout=30), []

    def ask(*_):
        asked.append(both.wait())
        return [{"en": 1}]

    boards = [Board(ask, None, None, None) for _ in "ab"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda board: board.locales, boards)) == [{"en": 1}] * 2
    assert boards[0].locales == {"en": 1} and len(asked) == 2

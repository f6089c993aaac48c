from infra.references import pages


def test_the_written_references_match_the_code():
    for path, text in pages().items():
        assert path.read_text() == text, f"{path.name} is out of date: run ./dev docs"

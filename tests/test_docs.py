import pytest
from build import BLOCK, PAGES, run_page


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run_and_show_as_much_as_the_page_does(tmp_path, page):
    fresh, stored = run_page(page, tmp_path), page.read_text("utf-8")
    assert [fresh.count(mark) for mark in ("```text", "](figures/")] == [
        stored.count(mark) for mark in ("```text", "](figures/")
    ]

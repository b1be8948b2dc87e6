"""Large outputs reuse freed memory, and never memory that is still in use."""

import io
import sys

import pytest
import torch

from fastps.ops import memory, release_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the pool")
LIKE, LARGE = torch.empty(0), (3, 512, 512)


@pytest.fixture(autouse=True)
def empty_pool():
    release_memory()


def test_block_is_reused_only_after_its_last_view_is_gone():
    first = memory.empty(LIKE, LARGE).fill_(1)
    address, view = first.data_ptr(), first[1:].numpy()
    del first
    second = memory.empty(LIKE, LARGE).fill_(2)
    assert second.data_ptr() != address
    assert (view == 1).all()
    del view
    assert len(memory._spare) == 1
    assert memory.empty(LIKE, LARGE).data_ptr() == address


def test_spare_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MAX_SPARE_BYTES", 10 * memory.HUGE_PAGE)
    for pages in range(1, 13):
        memory.empty(LIKE, (pages, memory.HUGE_PAGE), torch.uint8)
        assert 0 < sum(map(len, memory._spare)) <= memory.MAX_SPARE_BYTES
    release_memory()
    assert not memory._spare


def test_behaves_as_any_tensor():
    tensor = memory.empty(LIKE, LARGE).normal_()
    assert tensor._base is None
    torch.save(tensor, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), tensor.share_memory_())


def test_impossible_size_is_refused():
    with pytest.raises(MemoryError, match="GiB"):
        memory.empty(LIKE, (1 << 30, 1 << 30))

"""lmdb cannot open a path twice in one process, and its handles cannot be pickled.

mmocr's dataset holds a handle, so two datasets cannot share a path, nor one go to a worker.
"""

from typing import Any

from docmm.io.lmdb import get_shared_handle


def apply_patch() -> None:
    """Make ``RecogLMDBDataset`` store only its path, and use the process-wide handle."""
    from mmocr.datasets import RecogLMDBDataset

    upstream_load = RecogLMDBDataset.load_data_list

    def load_data_list(self: Any) -> list[dict[str, Any]]:
        # Upstream reads the sample count only when it opens the handle itself.
        with self.env.begin() as transaction:
            self.total_number = int(transaction.get(b'num-samples'))
        return upstream_load(self)

    RecogLMDBDataset.load_data_list = load_data_list
    RecogLMDBDataset.env = property(lambda self: get_shared_handle(self.ann_file))
    RecogLMDBDataset.close = lambda self: None

"""The limit on the features of a Vowpal Wabbit file."""

import gzip

import pytest

from fdro_cvx import interop
from fdro_cvx._core import limits


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.vw.gz").write_bytes(gzip.compress(text.encode()))
        return interop.read_vowpal_wabbit(tmp_path / "log.vw.gz", **options)

    return read


@pytest.fixture
def columns(contents):
    return lambda log: {name: contents(log).column(name).tolist() for name in log.context}


def test_features_can_be_chosen_and_unlabelled_lines_dropped(read, monkeypatch, columns):
    text = "1:0:1 | a b:2\n| a b:3\n2:0:1 | c\n"
    monkeypatch.setattr(limits, "PADDED_ENTRIES", 8)
    with pytest.raises(ValueError, match=r"9 feature values.*context"):
        read(text)
    assert columns(read(text, context=["b"], drop_missing=True)) == {"b": [2, 0]}

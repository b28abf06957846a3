"""The cache of compiled kernels, when its files are damaged or cannot be written."""

import numba
import pytest

from fdro_cvx._core.compiled import compiled


def double(x):
    return 2 * x


def flip_a_bit_of_the_code(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.fixture
def is_compiled_anew(tmp_path, monkeypatch):
    """Run the kernel as a new process would, and say whether it missed the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        kernel = compiled()(double)
        assert kernel(21) == 42
        return not kernel.stats.cache_hits

    return run


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("*.nbi", lambda _: b""), ("*.nbc", lambda content: content[:100]), ("*.nbc", flip_a_bit_of_the_code)],
)
def test_a_damaged_cache_is_compiled_again_once(is_compiled_anew, tmp_path, pattern, damage):
    assert [is_compiled_anew(), is_compiled_anew()] == [True, False]
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [is_compiled_anew(), is_compiled_anew()] == [True, False]


def test_a_full_disk_only_leaves_the_cache_empty(is_compiled_anew, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.replace", fail)
    assert [is_compiled_anew(), is_compiled_anew()] == [True, True]

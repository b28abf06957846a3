"""The cache of compiled kernels, when its files are damaged or cannot be written, and the linking of their parts."""

import gc

import numba
import numpy as np
import pytest

from fdro_cvx._core.compiled import compiled, inlined, subroutine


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


@inlined()
def square(x):
    return x * x


@subroutine(makes_arrays=True)
def squares(count):
    found = np.empty(count)
    for i in range(count):
        found[i] = square(i + 0.5)
    return found


def sum_of_squares(out):
    total = square(2)
    for each in squares(len(out)):
        total += each
    for i in range(len(out)):
        out[i] *= total
    return total


def test_a_kernel_links_its_parts_and_leaves_other_code_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel, plain = compiled(wide=True)(sum_of_squares), numba.njit(double)
    assert kernel(np.ones(3)) == 4 + 0.25 + 2.25 + 6.25
    assert plain(1) == 2
    assert "prefer-vector-width" in kernel.inspect_llvm(kernel.signatures[0])
    assert "prefer-vector-width" not in plain.inspect_llvm(plain.signatures[0])
    assert gc.isenabled()

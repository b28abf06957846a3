import gzip

import pytest

import fdro_cvx as fd
from fdro_cvx import interop


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.vw.gz").write_bytes(gzip.compress(text.encode()))
        return interop.read_vowpal_wabbit(tmp_path / "log.vw.gz", **options)

    return read


@pytest.fixture
def columns(contents):
    return lambda log: {name: contents(log).column(name).tolist() for name in log.context}


def test_the_logged_label_is_the_one_with_a_probability(read, contents):
    with pytest.warns(UserWarning, match="On 2 lines only some actions are allowed, such as 1, 3, 4"):
        log = read("\ufeff1:2:0.4 | a\r\n\n1 3:-0.5:0.2 4:7 'tag | a\n2:0:1 7|n a\n1:9:0 2:1:0.5\n")
    assert contents(log).column("action").tolist() == [1, 3, 2, 2]
    assert contents(log).rewards.tolist() == [-2, 0.5, 0, -1]
    assert contents(log).propensities.tolist() == [0.4, 0.2, 1, 0.5]


def test_a_policy_can_keep_to_the_actions_that_a_line_lists(read):
    # Action 3 is the best and 1 the worst, but half of the lines do not list 3.
    lines = ["1:2:0.3 | a", "2:1:0.3 | a", "1 2 3:0:0.4 | a", "1:2:0.5 2 | a", "1 2:1:0.5 | a"]
    log = read("\n".join(lines * 6), keep_allowed=True)
    assert log.context == ("a", "allowed_1", "allowed_2", "allowed_3")
    allowed = fd.Allowed({action: f"allowed_{action}" for action in (1, 2, 3)})
    shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(log, fd.Tree([]), constraints=allowed, **shift)
    assert fit.value.item() == pytest.approx(-0.4)
    people = {"allowed_1": [1, 1, 1], "allowed_2": [1, 1, 0], "allowed_3": [1, 0, 0]}
    assert fd.action_probabilities(fit, people).idxmax("action").values.tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match="a feature has that name"):
        read("1:0:1 | allowed_1", keep_allowed=True)


def test_features_follow_the_format(read, columns):
    log = read("1:0:1 |u:2 age:1.5 new |v age | x x reward:3 :7\n2:0:1 |u age:4 | X:-1e1\n")
    assert columns(log) == {
        "u^age": [3, 4],
        "u^new": [2, 0],
        "v^age": [1, 0],
        "x": [2, 0],
        "reward_": [3, 0],
        "0": [7, 0],
        "X": [0, -10],
    }


def test_words_are_labels_unless_a_line_has_several(read, columns):
    log = read("1:0:1 | city:paris likes:tea likes:jam\n1:0:1 | city:rome likes:tea\n1:0:1 |\n")
    assert columns(log) == {
        "city": ["paris", "rome", "(missing)"],
        "likes^tea": [1, 1, 0],
        "likes^jam": [1, 0, 0],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("| a", "1 row with no action.*row 2"),
        ("1:2 | a", "1 row with no action.*row 2"),
        ("1:2:40 | a", r"\(0, 1\]; row 2"),
        ("1:nan:0.5 | a", "no reward"),
        ("0:2:0.5 | a", "Row 2 .* numbered from 1"),
        ("1:x:0.5 | a", "Row 2 .* not action:cost:probability"),
        ("1:2:0.5 2:1:0.5 | a", "several actions have a probability"),
        ("1:2:0.5| a", "touches the bar"),
        ("shared | a", "--cb_adf"),
        ("0:2:0.5 | a", "--cb_adf"),
        ('{"_label_cost": -1, "c": {"_multi": [{"a": "x|y"}]}}', "JSON or DSJSON.*BanditLog"),
        ("1:2:0.5 |n:big a", "scale of the namespace 'n'"),
    ],
)
def test_a_bad_line_is_named(line, message, read):
    with pytest.raises(ValueError, match=message):
        read(f"1:0:1 | a\n{line}\n")


@pytest.mark.parametrize("drop_missing", [False, True])
def test_groups_of_lines_with_one_label_each_are_refused_as_adf(read, drop_missing):
    with pytest.raises(ValueError, match=r"--cb_adf format.*BanditLog"):
        read(
            "| a\r\n2:1:0.3 | b\r\n| c\r\n\r\n1:0:1 | a\r\n\r\n1 | a\r\n2:0:0.5 | c",
            drop_missing=drop_missing,
        )


def test_blank_lines_and_lists_of_all_actions_are_plain_cb(read):
    assert len(read("1:0:0.5 2 | a\n\n1 2:1:0.5 | b\n\n")) == 2
    assert len(read("1:0:1 | a\n| b\n2:0:1 | a\n\n1:0:1 | a\n| b\n", drop_missing=True)) == 3


def test_an_empty_file_is_an_empty_log(read):
    with pytest.raises(ValueError, match="log is empty"):
        read("")

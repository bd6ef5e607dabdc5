import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import natjax as nj
from natjax.data import GAP, Variable, decode, encode, encode_for

A, B = Variable("smoker", ("no", "yes")), Variable("level", (1, 2, 3))


def states(data, **options):
    return {variable.name: variable.states for variable in encode(data, **options).variables}


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    "form", ["pandas", "object", "nullable", "columns", "records", "polars", "lazy", "arrow"]
)
def test_every_named_form_gives_the_same_codes(form, repeats):
    columns = {
        "a": ["y", "x", None] * repeats,
        "b": [2, None, 1] * repeats,
        "c": [True, False, None] * repeats,
    }
    frame = pd.DataFrame(columns)
    data = {
        "pandas": lambda: frame,
        "object": lambda: frame.astype(object),
        "nullable": frame.convert_dtypes,
        "columns": lambda: columns,
        "records": lambda: frame.to_dict("records"),
        "polars": lambda: pytest.importorskip("polars").DataFrame(columns),
        "lazy": lambda: pytest.importorskip("polars").LazyFrame(columns),
        "arrow": lambda: pytest.importorskip("pyarrow").table(columns),
    }[form]()
    coded = encode(data)
    assert repr(states(data)) == repr({"a": ("x", "y"), "b": (1, 2), "c": (False, True)})
    assert coded.codes.tolist() == [[1, 1, 1], [0, GAP, 0], [GAP, 0, GAP]] * repeats
    assert coded.codes.dtype == np.int8 and coded.codes.flags.f_contiguous
    assert (encode_for(coded.variables, data).codes == coded.codes).all()


@pytest.mark.parametrize("make", [list, np.array, lambda rows: np.array(rows, np.float32)])
def test_rows_without_names_are_numbered(make):
    assert repr(states(make([[5, 0], [7, 0]]))) == "{0: (5, 7), 1: (0,)}"


def test_only_true_gaps_are_gaps_in_a_frame():
    coded = encode(pd.DataFrame({"a": ["None", "NA", "nan", None, np.nan, pd.NA]}))
    assert coded.variables[0].states == ("NA", "None", "nan")
    assert coded.codes[:, 0].tolist() == [1, 0, 2, GAP, GAP, GAP]


def test_declared_states_are_kept_in_their_order():
    frame = pd.DataFrame(
        {
            "a": pd.Categorical([0, 1], [0, 1, 2]),
            "b": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True),
            "c": ["on", "off"],
            "d": [1, 2],
        }
    )
    ranks = pd.CategoricalDtype([3, 2, 1], ordered=True)
    coded = encode(frame, states={"c": ["on", "off", "broken"], "d": ranks}, inactive={"c": "off"})
    assert coded.variables == (
        Variable("a", (0, 1, 2)),
        Variable("b", ("low", "mid", "high"), ordered=True),
        Variable("c", ("on", "off", "broken"), inactive=1),
        Variable("d", (3, 2, 1), ordered=True),
    )
    assert coded.codes.tolist() == [[0, 0, 0, 2], [1, 2, 1, 1]]


def test_a_polars_enum_is_ordered_and_a_categorical_is_sorted():
    pl = pytest.importorskip("polars")
    types = {"a": pl.Enum(["low", "mid", "high"]), "b": pl.Categorical}
    coded = encode(pl.DataFrame({"a": ["high", "low"], "b": ["z", "y"]}, schema=types))
    assert coded.variables == (Variable("a", ("low", "mid", "high"), ordered=True), Variable("b", ("y", "z")))


def test_spaces_are_trimmed_and_case_is_kept_with_a_warning():
    with pytest.warns(nj.NatjaxWarning, match="'Yes' and 'yes' in 'a'"):
        assert states({"a": ["Yes", "yes ", "yes", " "]}) == {"a": ("Yes", "yes")}


def test_accents_written_two_ways_are_one_state():
    assert states({"a": ["caf\xe9", "cafe\u0301"]}) == {"a": ("caf\xe9",)}


def test_dates_and_short_floats_become_plain_labels():
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-31", None]), "x": np.float32([0.1, 0.5])})
    for data in frame, pd.concat([frame] * 20):
        assert states(data) == {"day": ("2024-01-31",), "x": (0.1, 0.5)}


cells = st.one_of(st.none(), st.sampled_from(["a", "b c", "é", "10", "9"]), st.integers(-3, 3), st.just(0.5))


@given(st.lists(cells, min_size=1, max_size=60), st.randoms())
def test_decoding_returns_the_cells_and_states_ignore_row_order(column, random):
    column = [*column, "a"]
    coded = encode({"x": column})
    decoded = decode(coded.variables, coded.codes)["x"]
    assert [None if pd.isna(cell) else cell for cell in decoded] == column
    random.shuffle(column)
    assert encode({"x": column}).variables == coded.variables


def test_many_states_widen_the_codes():
    coded = encode({"a": [f"s{i:03}" for i in range(200)] * 3})
    assert coded.codes.dtype == np.int16 and coded.codes[:200, 0].tolist() == list(range(200))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame(), {}, "is empty"),
        ([], {}, "is empty"),
        (pd.DataFrame({"a": []}), {}, "is empty"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "More than one column is named 'a'"),
        ([[1, 2], [1]], {}, "Row 1 has 1 cells"),
        ({"a": [1, 2], "b": [1]}, {}, "equal length"),
        (np.zeros(3), {}, r"shape \(3,\)"),
        (None, {}, "a NoneType"),
        ({"a": [[1], [2]]}, {}, "'a' holds lists"),
        ({"a": [None, None]}, {}, "No column is a variable"),
        ({"a": ["x", "y"]}, {"states": {"a": ["x"]}}, "value 'y' in row 1"),
        ({"age": [1]}, {"states": {"Age": [1]}}, "Did you mean 'age'"),
        ({"a": [1]}, {"states": {"a": "xy"}}, "must be a list"),
        ({"a": [1]}, {"states": {"a": range(1001)}}, "the limit is 1,000"),
        ({"a": [1]}, {"inactive": {"a": 0}}, "no state 0"),
        (np.zeros((1, 20_001)), {}, "the limit is 20,000"),
    ],
)
def test_bad_tables_are_refused_by_cause(data, options, message):
    with pytest.raises(nj.NatjaxError, match=message):
        encode(data, **options)


def test_known_variables_match_by_name_and_keep_the_index():
    frame = pd.DataFrame({"note": ["x", "y"], "level": [3.0, np.nan]}, index=["p", "q"])
    coded = encode_for([A, B], frame)
    assert coded.codes.tolist() == [[GAP, 2], [GAP, GAP]] and coded.index.tolist() == ["p", "q"]
    assert encode_for([A, B], {"smoker": "yes"}).codes.tolist() == [[1, GAP]]
    assert encode_for([A, B], frame.iloc[0]).codes.tolist() == [[GAP, 2]]
    assert encode_for([A, B], frame[:0]).codes.shape == (0, 2)


def test_an_unknown_state_is_named_or_unobserved():
    frame = pd.DataFrame({"smoker": ["no", "yse"]}, index=[40, 41])
    with pytest.raises(
        nj.DataError, match="'smoker' has the value 'yse' in row 41, but its states are 'no' and"
    ):
        encode_for([A], frame)
    assert encode_for([A], frame, unknown="missing").codes.tolist() == [[0], [GAP]]
    with pytest.raises(nj.OptionError, match="ignore"):
        encode_for([A], frame, unknown="ignore")


def test_an_unused_category_is_no_unknown_state():
    assert encode_for([A], {"smoker": pd.Categorical(["yes"], ["maybe", "yes"])}).codes.tolist() == [[1]]


@pytest.mark.parametrize("name", ["Smoker", "smokr", "smokers", "SMO_KER"])
def test_a_misspelt_column_is_refused(name):
    with pytest.raises(nj.DataError, match=f"no variable '{name}'.*no column 'smoker'"):
        encode_for([A, B], {name: ["no"], "level": [1]})


def test_similar_names_that_are_no_misspellings_pass():
    variables = [Variable(name, (0, 1)) for name in ("item1", "item2", "customer")]
    assert encode_for(variables, {"item2": 1, "item11": 0, "customer_id": 7}).codes.tolist() == [
        [GAP, 1, GAP]
    ]


def test_a_table_with_no_known_column_is_refused():
    with pytest.raises(nj.DataError, match="No column is a variable"):
        encode_for([A, B], np.ones((2, 2)))


def test_coded_rows_are_recoded_with_their_weights():
    coded = encode({"level": [3, 2], "smoker": ["yes", "yes"]}, weights=[2, 5], interventions=["level", None])
    recoded = encode_for([A, B], coded)
    assert recoded.codes.tolist() == [[1, 2], [1, 1]] and recoded.weights.tolist() == [2, 5]
    assert recoded.forced.tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize(
    ("labels", "value", "code"),
    [
        ((1, 2), "2", 1),
        ((1, 2), 2.0, 1),
        (("1", "2"), np.int64(2), 1),
        ((False, True), "true", 1),
        (("False", "True"), True, 1),
        ((1, "1"), "1", 1),
        (("x", "007"), 7, 1),
        (("no", "yes"), " yes", 1),
    ],
)
def test_other_spellings_of_a_state(labels, value, code):
    assert Variable("v", labels).code(value) == code


@pytest.mark.parametrize(
    ("labels", "value"), [(("a", "b"), 0), (("01", "1.0"), 1), ((0, 1), None), ((0, 1), [0])]
)
def test_a_position_or_an_ambiguous_spelling_is_no_state(labels, value):
    with pytest.raises(nj.DataError, match="has no state"):
        Variable("v", labels).code(value)

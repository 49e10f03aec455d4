import inspect
import json
from dataclasses import dataclass, fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.typing import NDArray

import jaxbayes as jb
from jaxbayes.data.tables import Values
from jaxbayes.models import MODELS, base
from jaxbayes.results.saving import converter
from jaxbayes.run.settings import SettingKeywords, Settings


@pytest.mark.parametrize("name", MODELS)
def test_editors_and_notebooks_see_every_setting_of_fit(name):
    settings = {each.name: each.type for each in fields(Settings)}
    assert SettingKeywords.__annotations__ == settings
    assert inspect.signature(getattr(jb, name).fit).parameters.keys() >= settings.keys()


def test_a_fit_that_lacks_a_method_is_refused_before_any_sampling():
    class Unfinished(base.Fit):
        title = "Unfinished"

    with pytest.raises(TypeError, match=r"Unfinished must define .*'replicate'"):

        class Model(base.Model):
            fit_type = Unfinished


@dataclass(frozen=True)
class Arrays(base.Facts):
    bare: np.ndarray
    typed: NDArray[np.float64]
    named: list[Values]


@given(arrays(float, array_shapes(), elements=st.floats()))
def test_facts_keep_their_arrays_however_those_are_annotated(values):
    plain = json.dumps(converter().unstructure(Arrays(values, values, [values])))
    found = converter().structure(json.loads(plain), Arrays)
    for array in (found.bare, found.typed, *found.named):
        assert isinstance(array, np.ndarray)
        np.testing.assert_array_equal(array, values, strict=True)

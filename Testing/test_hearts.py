import numpy as np
from hearts import ED_FRAME, ES_FRAME, LV, beating_heart

from ConformalSegLib.basics.overlap import dice


def test_the_synthetic_heart_is_measured_without_a_warning(heart_model, heart_cine):
    classes = beating_heart()[1]
    result = heart_model.bounds(heart_model.predict(heart_cine))
    assert not result.warnings
    assert list(result.cycle.frames.values()) == [ED_FRAME, ES_FRAME]
    assert dice(result.cycle.classes, classes, 3).min() > 0.85
    ed, es = (np.count_nonzero(classes[frame - 1] == LV) for frame in (ED_FRAME, ES_FRAME))
    assert abs(result.measurements["LV_EF"].value - 100 * (1 - es / ed)) < 5

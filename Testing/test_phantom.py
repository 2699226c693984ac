from ConformalSegLib.phantom import make_phantom


def test_a_seed_gives_the_phantom_that_the_bundled_model_was_made_with(model):
    assert make_phantom(0)[0].fingerprint in model.description.data.scans

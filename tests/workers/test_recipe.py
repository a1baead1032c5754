import inspect

import gin

from tfops.workers import recipe


def test_gin_still_has_the_private_names_that_recipe_uses():
    wrapper = gin.external_configurable(lambda: None, "probe_of_internals")
    found = inspect.getclosurevars(wrapper)
    assert wrapper.__code__.co_name == "gin_wrapper", "gin renamed gin_wrapper"
    assert found.nonlocals["selector"].endswith("probe_of_internals"), "gin_wrapper.selector"
    assert [name for name in recipe._GIN_STATE if not hasattr(gin.config, name)] == []

import pickle

import pytest

from l3fbench.errors import UsageError
from l3fbench.methods.recipe import Recipe, deciding_fields


def test_own_switches_are_read_changed_and_pickled_like_fields():
    recipe = pickle.loads(pickle.dumps(Recipe.of({"steps": 7, "mixup": 0.0}).with_changes(mixup=1.2)))
    assert (recipe.steps, recipe.mixup, recipe.own) == (7, 1.2, {"mixup": 1.2})
    assert Recipe.of(recipe.flat()) == recipe
    with pytest.raises(UsageError, match="below 1"):
        recipe.with_changes(pretraining_share=1.0)


def test_a_card_that_lists_other_networks_switches_equals_the_recipe():
    recipe = Recipe.of({"steps": 7, "sampled_views": 2})
    card = recipe.flat() | {"mixup": 0.0, "freeze_decomposition": False, "validation_interval": 3}
    assert deciding_fields(card) == deciding_fields(recipe.flat()) == {"steps": 7, "sampled_views": 2}

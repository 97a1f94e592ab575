"""Recipes: TOML files that name the data, the backbone, the tricks and how to train."""

from gtricks.recipe.checking import load_recipe, load_trick, with_options
from gtricks.recipe.draft import Overrides
from gtricks.recipe.resolved import Recipe
from gtricks.recipe.training import Training

__all__ = ["Overrides", "Recipe", "Training", "load_recipe", "load_trick", "with_options"]

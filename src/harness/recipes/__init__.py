"""What `harness add` and `harness remove` change, and the built-in recipes, which are data.

Nothing here prints or prompts. `config.recipe` reads a recipe's folder.
"""

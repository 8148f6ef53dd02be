"""Training retrievers and questioners from a recipe, stage by stage."""

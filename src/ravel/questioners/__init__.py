"""Questioners: the default `planner`, and the baselines that it is compared with."""

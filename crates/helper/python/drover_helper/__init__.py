"""Answers drover's questions, with the user's ansible-core as a library of plugins."""

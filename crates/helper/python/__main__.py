"""Starts the helper."""

from drover_helper.server import serve

serve()

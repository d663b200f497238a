"""Deploys what the stack's config describes."""

from raycomponents import from_config

from_config()

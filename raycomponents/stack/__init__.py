"""From a stack's config to components and outputs."""

"""From a call to a native program and back: the cache of specialisations, their entry points, and fallback."""

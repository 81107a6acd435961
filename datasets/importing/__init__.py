"""From a video, a folder or a file of arrays to a cache. `pipeline` is the place to start."""

VERSION = 3  # of the importer. What an older one left in WORLDLET_CACHE is not trusted.

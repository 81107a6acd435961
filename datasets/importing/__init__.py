"""From a video, a folder or a file of arrays to a cache. `pipeline` is the place to start."""

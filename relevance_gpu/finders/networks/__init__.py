"""The networks that finders run. Each is an `Encoder`, so its results go through the cache."""

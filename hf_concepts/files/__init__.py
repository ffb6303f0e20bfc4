"""Reading users' files, safe saves, the Hub and the cache."""
